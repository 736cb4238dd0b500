"""Follow one failure in either direction, through new wordings, and name its boundaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchwhen.common.text import plural
from torchwhen.model.attempt import Attempt
from torchwhen.model.results import ChangeKind, Status
from torchwhen.model.signatures import (
    alike,
    alike_or_reworded,
    is_about_torch,
    is_cleaned_up,
    is_reworded,
    matches,
    words_of,
)
from torchwhen.search.boundaries import LEAST_CONFIDENCE, Mark, find_boundary
from torchwhen.search.history import Answer, Boundary, History

_WORDINGS_OF_A_RANDOM_MESSAGE = 4  # on one release; fewer may be a few flaky failures


@dataclass(frozen=True)
class Followed:
    """A failure, and a release that has it. With a pattern, whatever matches is the same one."""

    release: int
    attempt: Attempt
    pattern: str | None = None
    in_any_words: bool = False

    def mark(self, attempt: Attempt) -> Mark:
        if attempt.outcome == "pass":
            return Mark.GOOD
        if self.pattern:
            return Mark.BAD if matches(self.pattern, attempt) else Mark.SKIP
        same = alike_or_reworded if self.in_any_words else alike
        return Mark.BAD if same(self.attempt, attempt) else Mark.SKIP

    def is_reworded_in(self, attempt: Attempt) -> bool:
        return not (self.pattern or self.in_any_words) and is_reworded(self.attempt, attempt)

    def shows_in(self, attempt: Attempt) -> bool:
        """In these words or in others."""
        return self.mark(attempt) is Mark.BAD or self.is_reworded_in(attempt)


class _RandomMessage(Exception):
    """The message differs from run to run, so it cannot tell releases apart."""


def boundaries_towards(history: History, followed: Followed, end: int) -> list[Boundary]:
    """Each rewording on the way to `end`, then the failure's own boundary; oldest first.

    A new message ends the search for the old one, and is then followed in its turn. So two errors
    of one statement are joined only where they meet, and never across a release that passes.
    """
    step = 1 if end > followed.release else -1
    boundaries: list[Boundary] = []
    while found := _next_boundary(history, followed, range(followed.release, end + step, step)):
        if boundaries and not _is_sure(found):
            break  # a stray message that is too rare to place does not undo the boundary before it
        inner, outer = (found.before, found.after)[::step]
        reworded = next(filter(followed.is_reworded_in, history.attempts[outer]), None)
        if not reworded:
            if kind := _kind(history, followed, found):
                boundaries.append(replace(found, kind=kind))
            break
        own = next(a for a in history.attempts[inner] if followed.mark(a) is Mark.BAD)
        sides = (own, reworded) if step == 1 else (reworded, own)
        boundaries.append(replace(found, kind="changed", rewording=sides))
        followed = Followed(outer, reworded)
    return boundaries[::step]


def both_edges(history: History, followed: Followed, oldest: int, newest: int) -> list[Boundary]:
    return boundaries_towards(history, followed, oldest) + boundaries_towards(
        history, followed, newest
    )


def conclude(history: History, followed: Followed, boundaries: Sequence[Boundary]) -> Answer:
    if not boundaries:
        return _without_a_boundary(history, followed)
    names = history.names
    if not all(map(_is_sure, boundaries)):
        summary = "The failure is too rare to place. Make it likelier, for example with a loop."
        return Answer("inconclusive", summary, (), followed.attempt)
    ends = [boundary for boundary in boundaries if not boundary.rewording]
    forms = [followed, *(Followed(b.after, a) for b in boundaries for a in b.rewording or ())]
    bad = [
        release
        for release, seen in enumerate(history.attempts)
        if any(form.shows_in(attempt) for attempt in seen for form in forms)
    ]
    first = max((b.after for b in ends if b.after <= followed.release), default=bad[0])
    last = min((b.before for b in ends if b.before >= followed.release), default=bad[-1])
    seen = sum(first <= release <= last for release in bad)
    summary = f"Fails on {names[first]}"
    if first < last:
        which = "every release" if seen > last - first else f"the {seen} releases judged"
        summary = f"Fails on {which} from {names[first]} to {names[last]}"
    return Answer("found", summary + ".", tuple(boundaries), followed.attempt)


def _without_a_boundary(history: History, followed: Followed) -> Answer:
    tried = plural(sum(any(map(followed.shows_in, seen)) for seen in history.attempts), "release")
    status: Status = "inconclusive"
    if followed.attempt.outcome == "timeout":
        summary = f"It timed out on {tried} and passed on none. Is --timeout too short?"
    elif any(map(history.passed, history.tried)):
        summary = "It fails now and then on both sides."
    else:
        status, summary = "no-change", f"Always fails: the same failure on {tried}."
    return Answer(status, summary, (), followed.attempt)


def _next_boundary(history: History, followed: Followed, path: range) -> Boundary | None:
    failure = followed.attempt

    def judge(attempt: Attempt) -> Mark:
        if not followed.is_reworded_in(attempt):
            return followed.mark(attempt)
        if _has_a_random_message(history, followed):
            raise _RandomMessage
        return Mark.GOOD

    def was_a_crash_there(older: Attempt) -> bool:
        return is_cleaned_up(older, failure) and older.lines in (failure.lines, ())

    ends_at: Callable[[Attempt], bool] = (
        partial(is_cleaned_up, failure) if path.step == 1 else was_a_crash_there
    )
    try:
        return find_boundary(history, judge, path, ends_at)
    except _RandomMessage:
        return _next_boundary(history, replace(followed, in_any_words=True), path)


def _has_a_random_message(history: History, followed: Followed) -> bool:
    return any(
        len({words_of(a) for a in seen if followed.shows_in(a)}) >= _WORDINGS_OF_A_RANDOM_MESSAGE
        for seen in history.attempts
        if len(seen) >= _WORDINGS_OF_A_RANDOM_MESSAGE
        if any(map(followed.is_reworded_in, seen))
        if any(alike(followed.attempt, attempt) for attempt in seen)
    )


def _is_sure(boundary: Boundary) -> bool:
    return (boundary.confidence or 0) >= LEAST_CONFIDENCE


def _kind(history: History, followed: Followed, found: Boundary) -> ChangeKind | None:
    """Where no release passes beyond the failure, what happens there names the boundary."""
    if found.kind != "changed":
        return found.kind
    if found.before >= followed.release:
        newer = history.attempts[found.after][0]
        return "changed" if newer.ran and newer.lacks in (None, "api") else None
    older = history.attempts[found.before][0]
    # An exception from another statement says nothing about the one that fails now.
    got_as_far = older.outcome != "error" or older.lines == followed.attempt.lines
    return "changed" if is_about_torch(older) and got_as_far else "first-seen"
