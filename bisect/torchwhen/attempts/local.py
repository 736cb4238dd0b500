"""Attempts on this machine: from the store if they are there, else run and then stored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from torchwhen.attempts.ahead import Ahead
from torchwhen.attempts.lab import Lab, Runs, Surroundings, Wish
from torchwhen.attempts.scheduler import Scheduler
from torchwhen.attempts.series import Ledger, Series
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.common.files import cache_root
from torchwhen.common.text import plural
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.provider import Provider
from torchwhen.envs.uv import Uv
from torchwhen.model.attempt import Attempt
from torchwhen.model.config import Config
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.release import Release
from torchwhen.progress import Progress
from torchwhen.releases.sources import package_index
from torchwhen.running.executor import Executor
from torchwhen.running.launch import Transcripts
from torchwhen.store.attempts import FILE_NAME, Store


class LocalLab(Lab):
    def __init__(self, options: Options, config: Config, progress: Progress) -> None:
        self.options, self.config, self._progress = options, config, progress
        root = cache_root()
        try:
            self.cache = LayerCache(root, self.config.cache_size)
            self.cache.sweep()
        except OSError as error:
            reason = f"{error.strerror}. Set TORCHWHEN_CACHE to another folder"
            raise BadInput(f"Cannot keep the cache in {root}: {reason}.") from None
        uv = Uv(package_index(self.config), options.offline)
        provider = Provider(root, self.config, self.cache, uv, progress)
        self.executor = Executor(
            provider, self.cache, progress, always_whole=options.build == "whole"
        )
        self.scheduler = Scheduler(self.executor, self.cache, options.jobs)
        self.store = Store(root / FILE_NAME)
        self._ledger = Ledger(self.store, self.executor, options)
        self._ahead = Ahead(self.executor, self._ledger, self.cache, options.jobs)

    def surroundings(self, job: Job, release: Release) -> Surroundings:
        recipe = self.executor.recipe(job, release)
        return Surroundings(recipe.build, recipe.interpreter.version, recipe.dependencies)

    def prepare(self, runs: Runs) -> None:
        """Build side by side, unless the first has run, as it has in a replay."""
        if runs and self._needs_running(*runs[0]):
            self.scheduler.prepare(runs)

    def in_turn(self, columns: Sequence[Runs]) -> Iterator[Runs]:
        """Every cell of a release runs before the next, so that each environment is needed once."""
        for done, column in enumerate(columns, 1):
            if due := [run for run in column if self._needs_running(*run)]:
                left = f"{plural(len(columns) - done, 'release')} to go"
                self._progress.say(f"torch {due[0][1]}: {plural(len(due), 'cell')}, {left}")
                lead = column.index(due[0])
                self.run_together(due, [coming[lead] for coming in columns[done : done + 1]])
            yield column

    def run_together(self, runs: Runs, ahead: Runs = ()) -> None:
        """First attempts. The downloads `ahead` go beside them, and end before any timing."""
        with self.scheduler.crowd() as pool:
            due = (run for run in ahead if self._needs_running(*run))
            tasks = [pool.submit(self.executor.prepare, *run) for run in due]
            shared = (run for run in runs if not run[0].runs_alone)
            for task in tasks + [pool.submit(self._attempt_in_a_crowd, *run) for run in shared]:
                task.result()

    def expect(self, wishes: Sequence[Wish]) -> None:
        self._ahead.expect(wishes)

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        """The attempt with this number. Only what `expect` was told of may run beside it."""
        try:
            series = self._ledger.of(job, release)
            if number < len(series.attempts):
                return self._ahead.noted(job, series.attempts[number])
            return self._ahead.attempt(job, release, series, number, note)
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def _attempt_in_a_crowd(self, job: Job, release: Release) -> None:
        """Get the first attempt done beside other work, which may be to blame for a limit."""
        with suppress(Unavailable):
            if not (series := self._ledger.of(job, release)).attempts:
                run = self.executor.run(job, release)
                if not run.attempt.hit_a_limit:
                    series.keep(run)

    def attempt_anew(self, job: Job, release: Release, transcripts: Transcripts) -> Attempt:
        try:
            series = self._ledger.of(job, release)
            return series.keep(self.executor.run(job, release, transcripts=transcripts))
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def attempt_aside(self, job: Job, release: Release) -> Attempt:
        """One that is neither replayed nor stored."""
        try:
            return self.executor.run(job, release, "to find the cause").attempt
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def round(self, runs: Runs, number: int) -> list[Attempt]:
        """A round is replayed all together or not at all."""
        self._ahead.stop()
        tag = number, [(str(release), job.needs) for job, release in runs]

        def slot(position: int) -> Series | Attempt:
            try:
                return self._ledger.of(*runs[position], (tag, position))
            except Unavailable as error:
                return Attempt("unavailable", str(error))

        with self.scheduler.crowd(extra=1) as pool:  # a release's first use resolves its packages
            slots = list(pool.map(slot, range(len(runs))))
        due = {n: series for n, series in enumerate(slots) if isinstance(series, Series)}
        if not all(series.attempts for series in due.values()):
            for position, result in zip(
                due, self.scheduler.measure([runs[n] for n in due]), strict=True
            ):
                if isinstance(result, Attempt):
                    slots[position] = result
                else:
                    series = due[position]
                    series.number, series.attempts = series.number + bool(series.attempts), []
                    series.keep(result)
        return [each if isinstance(each, Attempt) else each.attempts[0] for each in slots]

    def _needs_running(self, job: Job, release: Release) -> bool:
        try:
            return not self._ledger.of(job, release).attempts
        except Unavailable:
            return False

    def close(self) -> None:
        self._ahead.stop()
        self.store.close()
