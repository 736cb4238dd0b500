"""Every change of outcome along a row of a matrix, in which some releases have already run."""

from torchwhen.search.edges import Mark
from torchwhen.search.failures import conclude
from torchwhen.search.following import Followed, both_edges
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.signatures import is_about_torch
from torchwhen.text import plural


def search_row(history: History, *, bisect: bool) -> list[Answer]:
    """An answer for each failure that starts or ends, or else one for the whole row."""
    ran = [release for release, seen in enumerate(history.attempts) if seen and seen[0].ran]
    if not ran:
        reasons = [seen[0].detail for seen in history.attempts if seen]
        return [Answer("inconclusive", f"Did not run: {reasons[-1]}.")]
    answers: list[Answer] = []
    known: set[Boundary] = set()
    covered_from = len(history)
    for release in reversed(ran):
        attempt = history.first(release)
        removed = attempt.lacks == "api" and any(map(history.passed, range(release)))
        if release >= covered_from or not (is_about_torch(attempt) or removed):
            continue
        followed = Followed(release, attempt)
        marks = {followed.mark(history.first(other)) for other in ran}
        if marks == {Mark.BAD}:
            summary = f"Fails on the {plural(len(ran), 'release')} that ran."
            return [Answer("no-change", summary, (), attempt)]
        if not bisect:
            return [Answer("inconclusive", "The outcome changes; it was not bisected.")]
        boundaries = both_edges(history, followed, ran[0], ran[-1])
        covered_from = min((b.after for b in boundaries if b.after <= release), default=0)
        taken = {(b.before, b.after) for b in known}
        if any((b.before, b.after) not in taken for b in boundaries):
            answers.append(conclude(history, followed, boundaries))
        known.update(boundaries)
    if answers:
        return answers[::-1]
    if passing := sum(map(history.passed, ran)):
        return [Answer("no-change", f"Passes on {plural(passing, 'release')}.")]
    return [Answer("inconclusive", f"No release passes: {history.first(ran[-1])}.")]
