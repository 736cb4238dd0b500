"""One job across the releases: the search's history, and the cells that it amounts to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from torchwhen.attempts.lab import Lab
from torchwhen.attempts.recorded import trade_name
from torchwhen.common.text import plural
from torchwhen.envs.contents import is_hardly_slimmer
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.metrics import MetricName
from torchwhen.model.release import Release
from torchwhen.model.results import Cell, Outcome, Support
from torchwhen.model.signatures import alike
from torchwhen.releases.commits import Commits
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.printed import DEFAULT_TOLERANCE, comparable
from torchwhen.search.question import Question
from torchwhen.search.support import find_support

_SHOWN_CHARACTERS = 2000


@dataclass(eq=False)
class Row:
    """`replace` gives another row that has seen nothing yet."""

    lab: Lab
    job: Job
    releases: Sequence[Release]
    newest: Version  # the newest release that exists, whether or not the row has it
    commits: Commits
    threshold: float | None  # in percent, if the user gave one
    run_command: Callable[[str], str]  # from a release as it is typed
    bisect_command: Callable[[MetricName], str]
    nightlies: Callable[[], Sequence[Release]] = tuple

    def __post_init__(self) -> None:
        self.names = list(map(str, self.releases))
        costly = {n for n, release in enumerate(self.releases) if is_hardly_slimmer(release)}
        self.history = History(self.names, self._attempt, self._expect, costly)
        # Attempts of other jobs than the row's own, by `trade_name` and number.
        self.trades: dict[str, dict[int, Attempt]] = defaultdict(dict)

    @property
    def tolerance(self) -> float:
        """Printed numbers that differ by less count as the same."""
        return DEFAULT_TOLERANCE if self.threshold is None else self.threshold / 100

    def position(self, version: Version | str) -> int:
        return self.names.index(str(version))

    def positions(self, names: Iterable[str]) -> Iterator[int]:
        """Of those releases that the row has."""
        return (self.position(name) for name in names if name in self.names)

    def release(self, version: Version | str) -> Release:
        return self.releases[self.position(version)]

    def command_at(self, position: int) -> str:
        return self.run_command(self.releases[position].path or self.names[position])

    def prepare(self, positions: Iterable[int]) -> None:
        self.lab.prepare([(self.job, self.releases[position]) for position in positions])

    def attempt_as(self, job: Job, position: int, number: int, note: str = "") -> Attempt:
        release = self.releases[position]
        attempt = self.lab.attempt(job, release, number, note)
        if job is not self.job:
            self.trades[trade_name(job, release)][number] = attempt
        return for_comparing(attempt, job, release) if job.follows == "output" else attempt

    def typical(self, position: int, followed: Attempt | None = None) -> Attempt:
        """The attempt that stands for a release. One failure outweighs any number of passes."""
        seen = self.history.attempts[position]
        failed = [attempt for attempt in seen if attempt.failed]
        same = [attempt for attempt in failed if followed and alike(attempt, followed)]
        candidates = same or failed or [attempt for attempt in seen if attempt.ran] or seen
        commonest = Counter(attempt.detail for attempt in candidates).most_common(1)[0][0]
        return next(attempt for attempt in candidates if attempt.detail == commonest)

    def cells(self, followed: Attempt | None = None) -> list[Cell]:
        typical = {position: self.typical(position, followed) for position in self.history.tried}
        return [self._cell(position, typical) for position in typical]

    def support(self, cells: Sequence[Cell], asked: Iterable[str]) -> Support:
        return find_support(cells, self.job.device, self.names, set(asked), str(self.newest))

    def _expect(self, coming: Sequence[tuple[int, int]]) -> None:
        self.lab.expect([(self.job, self.releases[position], count) for position, count in coming])

    def _attempt(self, position: int, number: int, steps_left: int) -> Attempt:
        left = f"up to {plural(steps_left, 'more release')}" if steps_left else ""
        return self.attempt_as(
            self.job, position, number, f"attempt {number + 1}" if number else left
        )

    def _cell(self, position: int, typical: dict[int, Attempt]) -> Cell:
        attempt = typical[position]
        ran = [seen for seen in self.history.attempts[position] if seen.ran]
        shown = abridged(attempt)
        outcome: Outcome = "unsupported" if self._predates(position, typical) else attempt.outcome
        return Cell(
            case=self.job.case.name,
            variant=self.job.case.variant,
            release=self.names[position],
            device=self.job.device,
            outcome=outcome,
            detail=attempt.detail,
            attempts=len(ran),
            matching=sum(alike(seen, attempt) for seen in ran),
            date=max((seen.date for seen in ran if seen.date), default=None),
            setup=attempt.setup,
            samples=tuple(seen.sample for seen in ran if seen.sample and not attempt.failed),
            stack=attempt.stack,
            stdout=shown.stdout,
            stderr=shown.stderr,
            command=self.command_at(position),
        )

    def _predates(self, position: int, typical: dict[int, Attempt]) -> bool:
        """An API that an older release had was removed; one that the newest lacks never came."""
        attempt = typical[position]
        if attempt.lacks != "api" or "removed" in attempt.message:
            return False
        if passing := [other for other, a in typical.items() if a.outcome == "pass"]:
            return position < min(passing)
        newest = self.newest
        return not any(
            self.releases[other].version == newest and a.lacks == "api" and a.lines == attempt.lines
            for other, a in typical.items()
        )


# Runs one side of a boundary as the given job, which has the other side's Python and packages.
# True if the change is still there, False if it is gone, None if that cannot be told.
Holds = Callable[[Boundary, int, Job], bool | None]


@dataclass(frozen=True)
class Search:
    """A search that has ended, as the steps after it see it."""

    row: Row
    answer: Answer
    metric: MetricName = "outcome"
    question: Question = field(default_factory=Question)
    holds: Holds | None = None  # by default, the side is run again and its attempts compared

    @property
    def named_bad(self) -> int | None:
        """The release that the user or a report says is wrong."""
        return self.question.bad if self.answer.bad is None else self.answer.bad


def for_comparing(attempt: Attempt, job: Job, release: Release) -> Attempt:
    """Without the parts of its output that differ by themselves."""
    stdout = comparable(attempt.stdout, str(release), reads_a_clock=job.case.reads_a_clock)
    return replace(attempt, stdout=stdout)


def abridged(attempt: Attempt) -> Attempt:
    """With as much of its output as a cell shows."""
    stderr = _end_of(attempt.stderr.replace(attempt.stack, ""))
    return replace(attempt, stdout=_end_of(attempt.stdout), stderr=stderr)


def _end_of(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else "[...]" + text[-_SHOWN_CHARACTERS:]
