"""How far passes can be trusted, given how often the failure has shown itself."""

import functools

# A third of all failures are taken to be steady; the rest have any rate with equal chance.
_STEADY_PRIOR = 1 / 3
# A release that fails one run in five passes this many in a row less than once in a hundred.
ATTEMPTS_TO_CATCH_ONE_IN_FIVE = 21


@functools.cache
def chance_of_missing(failures: int, escapes: int, passes: int) -> float:
    """The chance that a release which has the failure would pass `passes` times in a row.

    The failure showed in `failures` attempts on releases that have it, and not in `escapes`.
    This averages over every rate that those allow. The observed rate alone would call a failure
    seen twice in two attempts certain.
    """
    if passes == 0:
        return 1.0
    flaky = 1.0
    if escapes == 0:
        likelihood = (1 - _STEADY_PRIOR) / (failures + 1)
        flaky = likelihood / (likelihood + _STEADY_PRIOR)
    chance = flaky
    for done in range(passes):
        chance *= (escapes + 1 + done) / (failures + escapes + 2 + done)
    return chance
