"""Every change of outcome along a row of a matrix, in which some releases have already run."""

from itertools import pairwise

from torchwhen.common.text import plural
from torchwhen.model.signatures import alike, is_about_torch
from torchwhen.search.boundaries import REPEATS, REPEATS_OF_A_TIMEOUT, Mark
from torchwhen.search.following import Followed, both_edges, conclude
from torchwhen.search.history import Answer, History


def search_row(history: History, *, bisect: bool) -> list[Answer]:
    """An answer for each failure that starts or ends, or else one for the whole row."""
    ran = [release for release, seen in enumerate(history.attempts) if seen and seen[0].ran]
    if not ran:
        reasons = [seen[0].detail for seen in history.attempts if seen]
        return [Answer("inconclusive", f"Did not run: {reasons[-1]}.")]
    answers: list[Answer] = []
    known: set[tuple[int, int]] = set()
    for release, newer in zip(ran[::-1], [None, *ran[::-1]], strict=False):
        attempt = history.first(release)
        if newer is not None and _is_unbroken(history, release, newer):
            continue
        removed = attempt.lacks == "api" and any(map(history.passed, range(release)))
        if not (is_about_torch(attempt) or removed):
            continue
        followed = Followed(release, attempt)
        summary = f"Fails on the {plural(len(ran), 'release')} that ran."
        always = Answer("no-change", summary, (), attempt)
        if all(followed.mark(history.first(other)) is Mark.BAD for other in ran):
            return [always]
        fails_on_all = all(followed.shows_in(history.first(other)) for other in ran)
        if not bisect:
            what = "message" if fails_on_all else "outcome"
            return [Answer("inconclusive", f"The {what} changes; it was not bisected.")]
        # From a second release with the same failure, this runs nothing and finds the same.
        boundaries = both_edges(history, followed, ran[0], ran[-1])
        if fails_on_all and not boundaries:  # its message differs from run to run
            return [always]
        if not known.issuperset(places := {(b.before, b.after) for b in boundaries}):
            answers.append(conclude(history, followed, boundaries))
        known |= places
    if answers:
        return answers[::-1]
    if passing := sum(map(history.passed, ran)):
        lacking = f"; {len(ran) - passing} could not run it" if passing < len(ran) else ""
        return [Answer("no-change", f"Passes on {plural(passing, 'release')}{lacking}.")]
    return [Answer("inconclusive", f"No release passes: {history.first(ran[-1])}.")]


def _is_unbroken(history: History, older: int, newer: int) -> bool:
    """All that ran from one to the other ended alike, so both have the same boundaries."""
    attempt = history.first(older)
    return all(alike(attempt, a) for seen in history.attempts[older : newer + 1] for a in seen)


def run_open_ends(history: History, *, older: bool, newer: bool) -> None:
    """In part of a row, make the attempts that a search of the whole row could ask for.

    A search stops at a pass. Past the last pass before a side on which the row goes on, it may
    arrive from a failure that this part cannot see, and try any release.
    """
    passes = [release for release in range(len(history)) if history.passed(release)]
    everything = range(len(history))
    stretches = []
    if older:
        stretches.append(everything[: passes[0] + 1] if passes else everything)
    if newer:
        stretches.append(everything[passes[-1] :] if passes else everything)
    sides: list[int] = []
    for stretch in stretches:
        ran = [release for release in stretch if history.first(release).ran]
        for pair in pairwise(ran):
            if not alike(*map(history.first, pair)):
                sides += pair
    ran = [release for release in everything if any(a.ran for a in history.attempts[release])]
    # Where the release that two parts share cannot run, neither sees whether the row changes.
    if older and 0 not in ran:
        sides += ran[:1]
    if newer and everything[-1] not in ran:
        sides += ran[-1:]
    for release in sides:
        slow = history.first(release).outcome == "timeout"
        while len(history.attempts[release]) < (REPEATS_OF_A_TIMEOUT if slow else REPEATS):
            history.run(release)
