"""Where every attempt comes from: the store if it is there, else a run that is then stored."""

import functools
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field

from torchwhen import interrupt
from torchwhen.cases.case import Case
from torchwhen.config import load_config
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.environment import SLIM_REVISION
from torchwhen.envs.provider import Provider
from torchwhen.envs.uv import Uv
from torchwhen.envs.venv import INSIDE
from torchwhen.errors import BadInput, Unavailable
from torchwhen.files import cache_root, digest
from torchwhen.progress import Progress
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.commits import Commits
from torchwhen.releases.release import Release
from torchwhen.releases.sources import Sources, package_index
from torchwhen.report.privacy import R, redacted
from torchwhen.results import Device
from torchwhen.running import host, inputs, judge
from torchwhen.running.attempt import Attempt
from torchwhen.running.executor import Executor
from torchwhen.running.job import Job
from torchwhen.running.launch import Transcripts, runner_identity
from torchwhen.running.local import Run
from torchwhen.running.scheduler import Scheduler
from torchwhen.store.attempts import FILE_NAME, Store
from torchwhen.workflows.options import Options


@dataclass
class _Series:
    key: str
    number: int
    attempts: list[Attempt] = field(default_factory=list)


class Lab:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.config = load_config(options.config)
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
        self._series: dict[str, _Series] = {}
        self._lock = threading.Lock()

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

    def redacted(self, result: R) -> R:
        return redacted(result, [*self.config.sources.values(), *self.options.env])

    def show_made_script(self, case: Case) -> None:
        if case.edits:
            self.progress.say(f"Made a script of {case.name} ({'; '.join(case.edits)}):\n")
            self.progress.say(case.source)

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        """The attempt with this number. Nothing else of ours may be running."""
        try:
            series = self._series_of(job, release)
            if number < len(series.attempts):
                return series.attempts[number]
            return self._keep(series, self.executor.run(job, release, note))
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def attempt_in_a_crowd(self, job: Job, release: Release) -> None:
        """Get the first attempt done beside other work, which may be to blame for a limit."""
        with suppress(Unavailable):
            if not (series := self._series_of(job, release)).attempts:
                run = self.executor.run(job, release)
                if not run.attempt.hit_a_limit:
                    self._keep(series, run)

    def attempt_anew(self, job: Job, release: Release, transcripts: Transcripts) -> Attempt:
        try:
            series = self._series_of(job, release)
            return self._keep(series, self.executor.run(job, release, transcripts=transcripts))
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def round(self, runs: Sequence[tuple[Job, Release]], number: int) -> list[Attempt]:
        """Attempts made back to back, to be compared. They are replayed all together or not at all.

        `number` tells apart rounds of the same runs.
        """
        tag = number, [(str(release), job.needs) for job, release in runs]

        def slot(position: int) -> _Series | Attempt:
            try:
                return self._series_of(*runs[position], (tag, position))
            except Unavailable as error:
                return Attempt("unavailable", str(error))

        with self.scheduler.crowd(extra=1) as pool:  # a release's first use resolves its packages
            slots = list(pool.map(slot, range(len(runs))))
        due = {n: series for n, series in enumerate(slots) if isinstance(series, _Series)}
        if not all(series.attempts for series in due.values()):
            for position, result in zip(
                due, self.scheduler.measure([runs[n] for n in due]), strict=True
            ):
                if isinstance(result, Attempt):
                    slots[position] = result
                else:
                    series = due[position]
                    series.number, series.attempts = series.number + bool(series.attempts), []
                    self._keep(series, result)
        return [each if isinstance(each, Attempt) else each.attempts[0] for each in slots]

    def needs_running(self, job: Job, release: Release) -> bool:
        try:
            return not self._series_of(job, release).attempts
        except Unavailable:
            return False

    def close(self) -> None:
        self.store.close()

    def _series_of(self, job: Job, release: Release, tag: object = None) -> _Series:
        runner = _runner(job)  # with no engine, this stops before anything is installed
        recipe = self.executor.recipe(job, release)
        key = digest(job.identity, recipe.identity, self.options.build, runner, tag)
        with self._lock:
            if key not in self._series:
                number, stored = self.store.latest(key)
                if self.options.fresh:
                    self._series[key] = _Series(key, number + 1)
                else:
                    good = [attempt for attempt, seen in stored if inputs.are_unchanged(seen)]
                    self._series[key] = _Series(key, number, good)
            return self._series[key]

    def _keep(self, series: _Series, run: Run) -> Attempt:
        self.store.add(series.key, series.number, run.attempt, run.inputs)
        series.attempts.append(run.attempt)
        return run.attempt


def open_lab(options: Options, progress: Progress) -> AbstractContextManager[Lab]:
    interrupt.reset()
    return closing(Lab(options, progress))


def _runner(job: Job) -> str:
    return digest(runner_identity(job), _worker_and_host())


@functools.cache
def _worker_and_host() -> str:
    """Whatever of ours, or of this machine's, could make the same job end differently."""
    worker = [path.read_text() for path in sorted(INSIDE.glob("*.py"))]
    return digest(worker, judge.REVISION, SLIM_REVISION, host.identity())
