"""What a search has seen so far, and its way to see more."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchwhen.model.attempt import Attempt
from torchwhen.model.results import ChangeKind, Status, Step

# A release's position, the number of its attempts so far, and a guess at the releases to go.
Runner = Callable[[int, int, int], Attempt]
# Hears which releases may come after the next attempt, and how many attempts each would then need.
Expect = Callable[[Sequence[tuple[int, int]]], None]


class History:
    """Starts empty whatever is stored, so that a search takes the same path every time."""

    def __init__(
        self,
        names: Sequence[str],
        runner: Runner,
        expect: Expect = lambda _: None,
        costly: Collection[int] = (),
    ) -> None:
        self.names, self.expect, self.costly = names, expect, costly
        self._attempts: list[list[Attempt]] = [[] for _ in names]
        self.attempts: Sequence[Sequence[Attempt]] = self._attempts
        self._runner = runner

    def __len__(self) -> int:
        return len(self.names)

    def run(self, release: int, steps_left: int = 0) -> Attempt:
        """One more attempt."""
        attempt = self._runner(release, len(self.attempts[release]), steps_left)
        self.record(release, attempt)
        return attempt

    def record(self, release: int, *attempts: Attempt) -> None:
        """Attempts that were made in another way."""
        self._attempts[release] += attempts

    def forget(self, placeholder: Attempt) -> None:
        for seen in self._attempts:
            seen[:] = [attempt for attempt in seen if attempt is not placeholder]

    @property
    def tried(self) -> list[int]:
        return [release for release, seen in enumerate(self.attempts) if seen]

    @property
    def untried_names(self) -> tuple[str, ...]:
        return tuple(name for name, seen in zip(self.names, self.attempts, strict=True) if not seen)

    def first(self, release: int, steps_left: int = 0) -> Attempt:
        seen = self.attempts[release]
        return seen[0] if seen else self.run(release, steps_left)

    def sweep(self, order: Sequence[int]) -> Iterator[tuple[int, Attempt]]:
        for position, release in enumerate(order):
            if not self.attempts[release]:
                self.expect([(coming, 0) for coming in order[position + 1 : position + 3]])
            yield release, self.first(release, len(order) - position - 1)

    def passed(self, release: int) -> bool:
        return any(attempt.outcome == "pass" for attempt in self.attempts[release])


@dataclass(frozen=True)
class Boundary:
    kind: ChangeKind
    before: int
    after: int
    untested: tuple[int, ...] = ()
    confidence: float | None = None
    step: Step | None = None
    # The failure before and after, where one statement raises on both sides in different words.
    rewording: tuple[Attempt, Attempt] | None = None
    outputs: tuple[str, str] | None = None  # before and after, without what varies by itself


@dataclass(frozen=True)
class Answer:
    status: Status
    summary: str
    boundaries: tuple[Boundary, ...] = ()
    followed: Attempt | None = None
    notes: tuple[str, ...] = ()
    # Of a search of output: a release that prints the wrong one, and how two were compared.
    bad: int | None = None
    same: Callable[[str, str], bool] = lambda *_: True


def coarse_to_fine(first: int, last: int) -> list[int]:
    """The newest, the middle, the quarters, the oldest, the eighths...; newer before older."""
    order, cuts = [last], [first, last]
    while middles := [(a + b) // 2 for a, b in pairwise(cuts) if b - a > 1]:
        order += reversed(middles)
        cuts = sorted(cuts + middles)
    if first < last:
        order.insert(4, first)
    return order
