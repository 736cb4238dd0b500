"""Follow one failure in either direction, and name the edges that it has."""

from dataclasses import dataclass

from torchwhen.results import ChangeKind
from torchwhen.running.attempt import Attempt
from torchwhen.search.edges import Edge, Mark, find_edge
from torchwhen.search.history import Boundary, History
from torchwhen.search.signatures import alike, is_about_torch, is_cleaned_up, matches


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


def _boundary(kind: ChangeKind, edge: Edge) -> Boundary:
    before, after = sorted((edge.inner, edge.outer))
    return Boundary(kind, before, after, edge.untested, edge.confidence)
