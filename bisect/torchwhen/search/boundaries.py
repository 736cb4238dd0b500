"""Where a failure ends: a binary search over good, bad and cannot tell, with flaky attempts.

One failure makes a release bad for good. A pass may be luck, so the search goes on from the
nearest good release only as far as it trusts it, and comes back if that release fails later.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise, takewhile

from torchwhen.model.attempt import Attempt
from torchwhen.model.results import ChangeKind
from torchwhen.model.signatures import alike_or_reworded
from torchwhen.search.flakiness import chance_of_a_wrong_boundary, chance_of_missing
from torchwhen.search.history import Boundary, History

MOST_ATTEMPTS = 100
REPEATS, REPEATS_OF_A_TIMEOUT = 5, 2  # on each side of a steady failure's boundary
LEAST_CONFIDENCE = 0.95
_STEERING_RISK = 0.2  # a wrong turn only costs time
_CLAIM_RISK = 0.001
_ALWAYS_TRIED = 3  # releases beside the failure that run even if their neighbours cannot


class Mark(Enum):
    BAD = auto()
    GOOD = auto()
    SKIP = auto()


Judge = Callable[[Attempt], Mark]


@dataclass
class _Tally:
    bad: int = 0
    good: int = 0
    ran: int = 0
    tried: int = 0
    mark: Mark | None = None


def find_boundary(
    history: History,
    judge: Judge,
    path: Sequence[int],
    ends_at: Callable[[Attempt], bool] = lambda _: False,
) -> Boundary | None:
    """Search along `path`, which starts at a bad release. None if it is bad to its end.

    Skips are passed over in search of a good release, unless `ends_at` accepts the first one. The
    boundary is `introduced` or `fixed` if its other side is good, and `changed` if that is a skip.
    """
    return _Walk(history, judge, path, ends_at).boundary()


def middle_of(releases: Sequence[int], costly: Collection[int]) -> int:
    """One that is quick to get, if it splits them nearly as well."""
    centre, reach = len(releases) // 2, (len(releases) + 1) // 4
    near = range(max(0, centre - reach), min(len(releases), centre + reach + 1))
    return releases[min(near, key=lambda at: (releases[at] in costly, abs(at - centre)))]


class _Walk:
    """Works on positions in the path, so that it need not know which way it goes.

    `inner` is the last bad position. `outer` is the first good one, or else the first skip.
    """

    def __init__(
        self,
        history: History,
        judge: Judge,
        path: Sequence[int],
        ends_at: Callable[[Attempt], bool],
    ) -> None:
        self._history, self._judge, self._path, self._ends_at = history, judge, path, ends_at
        self._tallies = [_Tally() for _ in path]
        for position, release in enumerate(path):
            for attempt in history.attempts[release]:
                self._count(position, attempt)

    def boundary(self) -> Boundary | None:
        tallies, end = self._tallies, len(self._path)
        while True:
            good = next((p for p, tally in enumerate(tallies) if tally.mark is Mark.GOOD), end)
            inner = max(p for p in range(good) if tallies[p].mark is Mark.BAD)
            outer = self._replacement(inner, good) or good
            if outer == good < end and self._in_doubt(inner, good, _STEERING_RISK):
                self._run(good, (good - inner - 1).bit_length())
                continue
            if gap := self._widest_gap(inner, outer):
                middle = self._middle(gap)
                halves = range(middle + 1, gap.stop), range(gap.start, middle)
                if all(halves):  # else this may be the last release that is needed
                    coming = map(self._middle, sorted(halves, key=len, reverse=True))
                    self._history.expect([(self._path[position], 0) for position in coming])
                self._run(middle, len(gap).bit_length() - 1)
                continue
            if outer == end:
                if inner == end - 1:
                    return None
                outer = next((p for p in range(inner + 1, end) if tallies[p].ran), inner + 1)
            if self._needs_repeating(inner):
                self._history.expect([(self._path[outer], REPEATS)] if tallies[outer].ran else [])
                self._run(inner)
            elif tallies[outer].ran and self._needs_confirming(inner, outer):
                self._history.expect([(self._path[outer], REPEATS)])
                self._run(outer)
            else:
                return self._between(inner, outer)

    def _between(self, inner: int, outer: int) -> Boundary:
        before, after = sorted((self._path[inner], self._path[outer]))
        kind: ChangeKind = "changed"
        if self._tallies[outer].mark is Mark.GOOD:
            kind = "introduced" if before == self._path[outer] else "fixed"
        risk = self._whole_risk(inner, outer) if self._tallies[outer].ran else 0.0
        return Boundary(kind, before, after, tuple(range(before + 1, after)), 1 - risk)

    def _middle(self, gap: range) -> int:
        releases = self._path[gap.start : gap.stop]
        return self._path.index(middle_of(releases, self._history.costly))

    def _run(self, position: int, steps_left: int = 0) -> None:
        self._count(position, self._history.run(self._path[position], steps_left))

    def _count(self, position: int, attempt: Attempt) -> None:
        tally, mark = self._tallies[position], self._judge(attempt)
        tally.tried += 1
        tally.ran += attempt.ran
        tally.bad += mark is Mark.BAD
        tally.good += mark is Mark.GOOD
        tally.mark = Mark.BAD if tally.bad else Mark.GOOD if tally.good else Mark.SKIP

    def _first(self, position: int) -> Attempt:
        return self._history.attempts[self._path[position]][0]

    def _replacement(self, inner: int, good: int) -> int | None:
        """The skip next to the failure, if the failure turned into it."""
        for position in range(inner + 1, good):
            if self._tallies[position].mark is None:
                return None
            if self._tallies[position].ran:
                return position if self._ends_at(self._first(position)) else None
        return None

    def _widest_gap(self, inner: int, outer: int) -> range:
        """The run of untried releases to split next; empty when none is worth trying."""
        tried = [inner, *(p for p in range(inner + 1, outer) if self._tallies[p].mark), outer]
        gaps = [range(a + 1, b) for a, b in pairwise(tried) if b - a > 1]
        # Between two skips of one kind there are probably more of the same: an API that is not
        # there yet. They are left for last, and run only if a verdict would list them as untested.
        open_gaps = [gap for gap in gaps if not self._is_enclosed(gap, inner, outer)]
        if outer == len(self._path):
            gaps = [gap for gap in gaps if gap.start <= inner + _ALWAYS_TRIED]
        return max(open_gaps or gaps, key=len, default=range(0))

    def _is_enclosed(self, gap: range, inner: int, outer: int) -> bool:
        if gap.start - 1 == inner or gap.stop == outer:
            return False
        one, other = self._first(gap.start - 1), self._first(gap.stop)
        return one.ran and (one.lacks == other.lacks == "api" or alike_or_reworded(one, other))

    def _needs_repeating(self, inner: int) -> bool:
        tally = self._tallies[inner]
        slow = any(a.outcome == "timeout" for a in self._history.attempts[self._path[inner]])
        return (
            tally.bad < (REPEATS_OF_A_TIMEOUT if slow else REPEATS) and tally.tried < MOST_ATTEMPTS
        )

    def _needs_confirming(self, inner: int, outer: int) -> bool:
        """A failure that has never once escaped gets no extra runs, only a lower confidence."""
        if self._tallies[outer].tried >= MOST_ATTEMPTS:
            return False
        if self._risk(inner, outer) > _CLAIM_RISK:
            return True
        _, escapes = _failures_and_escapes(self._tallies[: inner + 1])
        return self._whole_risk(inner, outer) > (_CLAIM_RISK if escapes else 1 - LEAST_CONFIDENCE)

    def _in_doubt(self, inner: int, outer: int, allowed: float) -> bool:
        return self._tallies[outer].tried < MOST_ATTEMPTS and self._risk(inner, outer) > allowed

    def _risk(self, inner: int, outer: int) -> float:
        """That `outer` was lucky, by the rate over all bad releases or on the last alone."""
        passes = self._tallies[outer].good or self._tallies[outer].ran
        return max(
            chance_of_missing(*_failures_and_escapes(self._tallies[start : inner + 1]), passes)
            for start in (0, inner)
        )

    def _whole_risk(self, inner: int, outer: int) -> float:
        """That the failure goes on, to `outer` or to any of the releases behind it."""
        if self._tallies[outer].mark is not Mark.GOOD:
            return self._risk(inner, outer)
        behind = takewhile(lambda tally: tally.mark is not Mark.BAD, self._tallies[outer:])
        passes = [tally.good for tally in behind if tally.mark is not Mark.SKIP]
        seen = _failures_and_escapes(self._tallies[: inner + 1])
        return max(self._risk(inner, outer), chance_of_a_wrong_boundary(*seen, passes))


def _failures_and_escapes(tallies: Sequence[_Tally]) -> tuple[int, int]:
    bad = [tally for tally in tallies if tally.bad]
    return sum(tally.bad for tally in bad), sum(tally.ran - tally.bad for tally in bad)
