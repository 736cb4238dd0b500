"""Follow one failure in either direction, and name the edges that it has."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchwhen.model.attempt import Attempt
from torchwhen.model.results import ChangeKind
from torchwhen.search.edges import Edge, Mark, find_edge
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.signatures import alike, is_about_torch, is_cleaned_up, matches

LEAST_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Followed:
    """A failure, and a release that has it. With a pattern, whatever matches is the same one."""

    release: int
    attempt: Attempt
    pattern: str | None = None

    def mark(self, attempt: Attempt) -> Mark:
        if attempt.outcome == "pass":
            return Mark.GOOD
        same = matches(self.pattern, attempt) if self.pattern else alike(self.attempt, attempt)
        return Mark.BAD if same else Mark.SKIP


def older_edge(history: History, followed: Followed, oldest: int) -> Boundary | None:
    failure = followed.attempt

    def was_a_crash_there(older: Attempt) -> bool:
        return is_cleaned_up(older, failure) and older.lines in (failure.lines, ())

    path = range(followed.release, oldest - 1, -1)
    edge = find_edge(history, followed.mark, path, was_a_crash_there)
    if edge is None:
        return None
    older = history.attempts[edge.outer][0]
    if edge.outer_is_good:
        return _boundary("introduced", edge)
    # An exception from another statement says nothing about the one that fails now.
    got_as_far = older.outcome != "error" or older.lines == failure.lines
    return _boundary("changed" if is_about_torch(older) and got_as_far else "first-seen", edge)


def newer_edge(history: History, followed: Followed, newest: int) -> Boundary | None:
    path = range(followed.release, newest + 1)
    edge = find_edge(history, followed.mark, path, lambda a: is_cleaned_up(followed.attempt, a))
    if edge is None:
        return None
    if edge.outer_is_good:
        return _boundary("fixed", edge)
    newer = history.attempts[edge.outer][0]
    return _boundary("changed", edge) if newer.ran and newer.lacks in (None, "api") else None


def both_edges(history: History, followed: Followed, oldest: int, newest: int) -> list[Boundary]:
    older = older_edge(history, followed, oldest)
    return [edge for edge in (older, newer_edge(history, followed, newest)) if edge]


def conclude(history: History, followed: Followed, boundaries: Sequence[Boundary]) -> Answer:
    """The answer for a failure that has at least one edge."""
    names = history.names
    sure = tuple(b for b in boundaries if (b.confidence or 0) >= LEAST_CONFIDENCE)
    if len(sure) < len(boundaries):
        summary = "The failure is too rare to place. Make it likelier, for example with a loop."
        return Answer("inconclusive", summary, (), followed.attempt)
    marks = [[followed.mark(attempt) for attempt in seen] for seen in history.attempts]
    bad = [release for release, seen in enumerate(marks) if Mark.BAD in seen]
    starts = [b.after for b in sure if b.after <= followed.release]
    ends = [b.before for b in sure if b.before >= followed.release]
    first, last = max(starts, default=bad[0]), min(ends, default=bad[-1])
    seen = sum(first <= release <= last for release in bad)
    summary = f"Fails on {names[first]}"
    if first < last:
        which = "every release" if seen > last - first else f"the {seen} releases judged"
        summary = f"Fails on {which} from {names[first]} to {names[last]}"
    return Answer("found", summary + ".", sure, followed.attempt)


def _boundary(kind: ChangeKind, edge: Edge) -> Boundary:
    before, after = sorted((edge.inner, edge.outer))
    return Boundary(kind, before, after, edge.untested, edge.confidence)
