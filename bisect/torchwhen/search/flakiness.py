"""How far passes can be trusted, given how often the failure has shown itself."""

import functools
from collections.abc import Sequence
from itertools import accumulate

# A third of all failures are taken to be steady; the rest have any rate with equal chance.
_STEADY_PRIOR = 1 / 3
# That a failure has no boundary is taken to be this many times as likely as any one boundary.
_NO_BOUNDARY_WEIGHT = 10
# Both of those are guesses. The odds of a mistake are doubled, so that a stated confidence still
# holds where they are somewhat off.
_MARGIN = 2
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


def chance_of_a_wrong_boundary(failures: int, escapes: int, passes: Sequence[int]) -> float:
    """The chance that a failure goes on past the last release on which it was seen.

    `passes` counts the passes of each release from there on, with 0 for one that never ran.
    The true boundary could lie behind any of them, if all the passes up to it were luck. Each such
    place adds to the odds, so the nearest release alone would understate them.
    """
    places = [chance_of_missing(failures, escapes, lucky) for lucky in accumulate(passes)]
    odds = _MARGIN * (sum(places) + _NO_BOUNDARY_WEIGHT * places[-1])
    return odds / (1 + odds)
