"""Every change of outcome along a row of a matrix, in which some releases have already run."""

from torchwhen.search.edges import Mark
from torchwhen.search.following import Followed, both_edges, conclude
from torchwhen.search.history import Answer, History
from torchwhen.search.signatures import is_about_torch
from torchwhen.text import plural


def search_row(history: History, *, bisect: bool) -> list[Answer]:
    """An answer for each failure that starts or ends, or else one for the whole row."""
    ran = [release for release, seen in enumerate(history.attempts) if seen and seen[0].ran]
    if not ran:
        reasons = [seen[0].detail for seen in history.attempts if seen]
        return [Answer("inconclusive", f"Did not run: {reasons[-1]}.")]
    answers: list[Answer] = []
    known: set[tuple[int, int]] = set()
    for release in reversed(ran):
        attempt = history.first(release)
        removed = attempt.lacks == "api" and any(map(history.passed, range(release)))
        if not (is_about_torch(attempt) or removed):
            continue
        followed = Followed(release, attempt)
        if all(followed.mark(history.first(other)) is Mark.BAD for other in ran):
            summary = f"Fails on the {plural(len(ran), 'release')} that ran."
            return [Answer("no-change", summary, (), attempt)]
        if not bisect:
            return [Answer("inconclusive", "The outcome changes; it was not bisected.")]
        # From a second release with the same failure, this runs nothing and finds the same edges.
        boundaries = both_edges(history, followed, ran[0], ran[-1])
        if not known.issuperset(edges := {(b.before, b.after) for b in boundaries}):
            answers.append(conclude(history, followed, boundaries))
        known |= edges
    if answers:
        return answers[::-1]
    if passing := sum(map(history.passed, ran)):
        lacking = f"; {len(ran) - passing} could not run it" * (passing < len(ran))
        return [Answer("no-change", f"Passes on {plural(passing, 'release')}{lacking}.")]
    return [Answer("inconclusive", f"No release passes: {history.first(ran[-1])}.")]
