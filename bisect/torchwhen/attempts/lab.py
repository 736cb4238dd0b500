"""The one protocol that a search asks for attempts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Build, Release

Runs = Sequence[tuple[Job, Release]]
# A release, and how many attempts it will need. With none, only its environment is built.
Wish = tuple[Job, Release, int]


@dataclass(frozen=True)
class Surroundings:
    """What a job runs with on a release, any of which could be a rival cause."""

    build: Build
    python: str
    dependencies: dict[str, str]


class Lab(Protocol):
    """The first two methods give the answers. The others only arrange the work."""

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt: ...

    def surroundings(self, job: Job, release: Release) -> Surroundings:
        """Raises Unavailable if the job cannot run on the release."""

    def round(self, runs: Runs, number: int) -> list[Attempt]:
        """Attempts made back to back, to be compared. `number` tells such rounds apart."""
        return [self.attempt(job, release, number) for job, release in runs]

    def expect(self, wishes: Sequence[Wish]) -> None:
        """These may be asked for after the next attempt."""
        return

    def prepare(self, runs: Runs) -> None:
        """These are about to be asked for."""
        return

    def in_turn(self, columns: Sequence[Runs]) -> Iterable[Runs]:
        """Each column of a matrix, once it is time to ask for its first attempts."""
        return columns

    def each[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Work that asks for attempts, side by side if they are made elsewhere."""
        return list(map(work, items))
