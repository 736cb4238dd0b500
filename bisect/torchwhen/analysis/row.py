"""One job across the releases: the search's history, and the cells that it amounts to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.common.files import digest
from torchwhen.common.text import plural
from torchwhen.envs.contents import is_hardly_slimmer
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.model.results import Cell, Outcome
from torchwhen.report.commands import command_for
from torchwhen.search.history import History
from torchwhen.search.outputs import comparable
from torchwhen.search.signatures import alike
from torchwhen.workflows.lab import Lab

_SHOWN_CHARACTERS = 2000


class Row:
    def __init__(self, lab: Lab, job: Job, releases: Sequence[Release]) -> None:
        self.lab, self.job, self.releases = lab, job, list(releases)
        costly = {n for n, release in enumerate(releases) if is_hardly_slimmer(release)}
        self.history = History(list(map(str, releases)), self._attempt, self._expect, costly)
        # Attempts of other jobs than the row's own, by `trade_name` and number.
        self.trades: dict[str, dict[int, Attempt]] = defaultdict(dict)

    @property
    def newest(self) -> Version:
        """The newest release that exists, whether or not the row has it."""
        return self.lab.catalog(self.job.device).published[-1].version

    def run_command(self, release: str) -> str:
        typed = self.releases[self.history.names.index(release)].path or release
        return command_for(self.lab.options, self.job, "--release", typed, verb="run")

    def release(self, version: Version) -> Release:
        return self.releases[self.history.names.index(str(version))]

    def prepare(self, positions: Sequence[int]) -> None:
        """Build releases side by side, unless the first has run, as it has in a replay."""
        runs = [(self.job, self.releases[position]) for position in positions]
        if runs and self.lab.needs_running(*runs[0]):
            self.lab.scheduler.prepare(runs)

    def attempt_as(self, job: Job, position: int, number: int, note: str = "") -> Attempt:
        release = self.releases[position]
        attempt = self.lab.attempt(job, release, number, note)
        if job is not self.job:
            self.trades[trade_name(job, release)][number] = attempt
        if job.metric == "output":
            return replace(attempt, stdout=comparable(attempt.stdout, str(release)))
        return attempt

    def typical(self, position: int, followed: Attempt | None = None) -> Attempt:
        """The attempt that stands for a release. One failure outweighs any number of passes."""
        seen = self.history.attempts[position]
        failed = [attempt for attempt in seen if attempt.failed]
        same = [attempt for attempt in failed if followed and alike(attempt, followed)]
        candidates = same or failed or [attempt for attempt in seen if attempt.ran] or seen
        commonest = Counter(attempt.detail for attempt in candidates).most_common(1)[0][0]
        return next(attempt for attempt in candidates if attempt.detail == commonest)

    def cells(self, followed: Attempt | None = None) -> list[Cell]:
        tried = [position for position, seen in enumerate(self.history.attempts) if seen]
        typical = {position: self.typical(position, followed) for position in tried}
        return [self._cell(position, typical) for position in tried]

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
            release=self.history.names[position],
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
            command=self.run_command(self.history.names[position]),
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


def trade_name(job: Job, release: Release) -> str:
    """Names a release with the tests, the Python and the packages that a job asks for."""
    needs = job.needs  # a trade always names the wheel's origin
    traded = needs.origin and (needs.origin, needs.oldest_python, needs.preferred)
    return f"{release} {digest(traded, job.only)}"


def abridged(attempt: Attempt) -> Attempt:
    """With as much of its output as a cell shows."""
    stderr = _end_of(attempt.stderr.replace(attempt.stack, ""))
    return replace(attempt, stdout=_end_of(attempt.stdout), stderr=stderr)


def _end_of(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else "[...]" + text[-_SHOWN_CHARACTERS:]
