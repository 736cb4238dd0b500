"""The two sides of a change, and how to run anything on them."""

import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwhen.analysis.row import for_comparing
from torchwhen.common import interrupt
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job, Probe
from torchwhen.model.release import Release
from torchwhen.model.results import Step
from torchwhen.model.signatures import alike_or_reworded
from torchwhen.running import host

Runner = Callable[[Job, Release], Attempt]  # always anew, in a fresh process; safe from threads
Note = dict[str, Any]


class OutOfTime(Exception):
    """The time budget is spent."""


@dataclass(frozen=True)
class Watched:
    """A run with the probe, and the folder of what that found."""

    attempt: Attempt
    folder: Path

    def notes(self, kind: str) -> list[Note]:
        files = sorted(self.folder.glob("process-*/notes"))
        lines = (line for file in files for line in file.read_text().split("\n")[:-1])
        return [note for note in map(json.loads, lines) if note["note"] == kind]

    def sites(self, process: Path) -> list[Note]:
        """In the order of their numbers."""
        return [site for site in self.notes("site") if site["key"].startswith(f"{process.name} ")]


@dataclass(frozen=True)
class Sides:
    """`bad` fails, or is slower or larger, or prints the output that is wrong or else the newer."""

    job: Job
    good: Release
    bad: Release
    seen_good: Attempt  # what the bisect saw there
    seen_bad: Attempt
    same_output: Callable[[str, str], bool]
    step: Step | None
    runner: Runner
    scratch: Path
    deadline: float
    repeats: int  # of a run that passes, before that counts
    backend: str | None = None  # for torch.compile, in place of the script's own

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, job: Job, release: Release) -> Attempt:
        if self.seconds_left <= 0:
            raise OutOfTime
        cut_short = replace(job, timeout=min(job.timeout, self.seconds_left + 1), watched=False)
        attempt = self.runner(cut_short, release)
        if attempt.outcome == "timeout" and cut_short.timeout < job.timeout:
            raise OutOfTime
        return for_comparing(attempt, job, release)

    def watch(
        self,
        release: Release,
        watcher: str = "",
        kept: Watched | None = None,
        variables: Mapping[str, str] | None = None,
        **order: object,
    ) -> Watched:
        """`kept` is a run of the good side whose values this one needs."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        order = {"watcher": watcher, "backend": self.backend, **order}
        (folder / "order.json").write_text(json.dumps(order))
        if kept and (kept.folder / "kept").exists():
            shutil.copytree(kept.folder / "kept", folder / "kept", copy_function=os.link)
        job = replace(self.job, probe=Probe("watching", folder))
        job = replace(job, variables={**job.variables, **(variables or {})})
        return Watched(self.run(job, release), folder)

    def each[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Side by side, unless runs would disturb one another."""
        alone = self.job.runs_alone or self.job.writable or not self.job.case.can_run_beside_itself
        with interrupt.pool(1 if alone else min(host.cores(), 4)) as pool:
            return list(pool.map(work, items))

    def on_both(self, watcher: str = "", **order: Any) -> list[Watched]:
        return self.each(lambda side: self.watch(side, watcher, **order), (self.good, self.bad))

    def shows(self, attempt: Attempt) -> bool | None:
        """True if it is like the bad side, False if like the good side, and None if neither."""
        if self.step:
            return self._is_costly(attempt)
        for seen, is_bad in ((self.seen_good, False), (self.seen_bad, True)):
            if alike_or_reworded(attempt, seen) and self.same_output(attempt.stdout, seen.stdout):
                return is_bad
        return None

    def stays_away(self, run: Callable[[], Watched]) -> bool:
        """Whether runs of the bad side are like the good side, often enough to believe."""
        least = 2 if self.step or self.seen_bad.outcome == "crash" else 1
        return all(self.shows(run().attempt) is False for _ in range(max(least, self.repeats)))

    def _is_costly(self, attempt: Attempt) -> bool | None:
        value = attempt.sample.value(self.job.metric) if attempt.sample else None
        if attempt.outcome != "pass" or value is None or not self.step:
            return None
        low, high = sorted((self.step.before_value, self.step.after_value))
        middle = math.sqrt(low * high) if low > high / 100 else high / 10
        return value > middle
