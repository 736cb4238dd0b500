"""Where every attempt comes from: the store if it is there, else a run that is then stored."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress

from torchwhen.attempts.ahead import Ahead, Wish
from torchwhen.attempts.scheduler import Scheduler
from torchwhen.attempts.series import Ledger, Series
from torchwhen.common import interrupt
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.common.files import cache_root
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.provider import Provider
from torchwhen.envs.uv import Uv
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.record import Record
from torchwhen.model.release import Release
from torchwhen.model.results import Device
from torchwhen.progress import Progress
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.commits import Commits
from torchwhen.releases.configuration import load_config
from torchwhen.releases.sources import Sources, package_index
from torchwhen.report.privacy import redacted
from torchwhen.running import host
from torchwhen.running.executor import Executor
from torchwhen.running.jobs import JobMaker
from torchwhen.running.launch import Transcripts
from torchwhen.store.attempts import FILE_NAME, Store


class Lab:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.config = load_config(options.config)
        self.jobs = JobMaker(options, self.config)
        self._root = root = cache_root()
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
        self.commits = Commits(self.config.upstream_api, root / "commits", offline=options.offline)
        self._names: list[str] = []
        self._sources: dict[Device, Sources] = {}
        self._catalogs: dict[Device, Catalog] = {}
        self._ledger = Ledger(self.store, self.executor, options)
        self._ahead = Ahead(self.executor, self._ledger, self.cache, options.jobs)

    def name(self, releases: Sequence[str]) -> None:
        """The catalogs will hold the nightlies, candidates and paths among these."""
        self._names += releases
        self._catalogs.clear()

    def sources(self, device: Device) -> Sources:
        if device not in self._sources:
            self._sources[device] = Sources(
                self.config,
                self._root / "index",
                device,
                only=self.options.source,
                variant=self.options.cuda,
                gpu=None if self.options.scheduler else host.gpu(),  # or each worker chooses
                offline=self.options.offline,
            )
        return self._sources[device]

    def catalog(self, device: Device = "cpu") -> Catalog:
        if device not in self._catalogs:
            try:
                self._catalogs[device] = self.sources(device).catalog(self._names)
            except Unavailable:
                if device == "cpu":
                    raise
                self._catalogs[device] = self.catalog().without_builds("no source has CUDA builds")
        return self._catalogs[device]

    def redacted[R: Record](self, result: R) -> R:
        return redacted(result, [*self.config.sources.values(), *self.options.env])

    def show_made_script(self, case: Case) -> None:
        if case.edits:
            self.progress.say(f"Made a script of {case.name} ({'; '.join(case.edits)}):\n")
            self.progress.say(case.source)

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

    def attempt_in_a_crowd(self, job: Job, release: Release) -> None:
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

    def round(self, runs: Sequence[tuple[Job, Release]], number: int) -> list[Attempt]:
        """Attempts made back to back, to be compared. They are replayed all together or not at all.

        `number` tells apart rounds of the same runs.
        """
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

    def needs_running(self, job: Job, release: Release) -> bool:
        try:
            return not self._ledger.of(job, release).attempts
        except Unavailable:
            return False

    def close(self) -> None:
        self._ahead.stop()
        self.store.close()


def open_lab(options: Options, progress: Progress) -> AbstractContextManager[Lab]:
    interrupt.reset()
    return closing(Lab(options, progress))
