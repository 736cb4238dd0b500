"""Where every attempt comes from: the store if it is there, else a run that is then stored."""

import functools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field

from torchwhen import interrupt
from torchwhen.cases import syntax
from torchwhen.config import load_config
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.environment import SLIM_REVISION
from torchwhen.envs.provider import Provider
from torchwhen.envs.recipe import Recipe
from torchwhen.envs.uv import Uv
from torchwhen.envs.venv import INSIDE
from torchwhen.errors import BadInput, Unavailable
from torchwhen.files import cache_root, digest
from torchwhen.progress import Progress
from torchwhen.releases.catalog import Catalog, discover, package_index
from torchwhen.releases.release import Release
from torchwhen.results import Device
from torchwhen.running import host, inputs, judge
from torchwhen.running.attempt import Attempt
from torchwhen.running.job import Job
from torchwhen.running.local import NeedsWhole, Run, Transcripts, run_locally
from torchwhen.store.attempts import FILE_NAME, Store
from torchwhen.text import size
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
        self._provider = Provider(root, self.config, self.cache, uv, progress)
        self.store = Store(root / FILE_NAME)
        self._catalogs: dict[str | None, Catalog] = {}
        self._series: dict[str, _Series] = {}
        self._fell_back: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def catalog(self, device: Device = "cpu") -> Catalog:
        options = self.options
        variant = options.cuda if device == "cuda" else "cpu"
        if variant not in self._catalogs:
            self._catalogs[variant] = discover(
                self.config,
                self._root / "index",
                source=options.source,
                variant=variant,
                offline=options.offline,
            )
        return self._catalogs[variant]

    def recipe(self, job: Job, release: Release) -> Recipe:
        """Raises Unavailable, with the reason, if the job cannot run on the release here."""
        if reason := obstacle(job):
            raise Unavailable(reason)
        return self._provider.recipe(release, job.needs)

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        """The attempt with this number. Nothing else of ours may be running."""
        try:
            series = self._series_of(job, release)
            if number < len(series.attempts):
                return series.attempts[number]
            return self._keep(series, self._run(job, release, note))
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def attempt_in_a_crowd(self, job: Job, release: Release) -> None:
        """Get the first attempt done beside other work, which may be to blame for a limit."""
        with suppress(Unavailable):
            if not (series := self._series_of(job, release)).attempts:
                run = self._run(job, release)
                if run.attempt.outcome not in ("timeout", "oom"):
                    self._keep(series, run)

    def attempt_anew(self, job: Job, release: Release, transcripts: Transcripts) -> Attempt:
        try:
            series = self._series_of(job, release)
            return self._keep(series, self._run(job, release, transcripts=transcripts))
        except Unavailable as error:
            return Attempt("unavailable", str(error))

    def round(self, runs: Sequence[tuple[Job, Release]], number: int) -> list[Attempt]:
        """Attempts made back to back, to be compared. They are replayed all together or not at all.

        `number` tells apart rounds of the same runs.
        """
        tag = number, [(str(release), job.needs) for job, release in runs]
        slots: dict[int, _Series] = {}
        done: dict[int, Attempt] = {}
        # Downloading, even of what a later run needs, would come between the runs of a pair.
        self.prepare([run for n, run in enumerate(runs) if not self._is_stored(*run, (tag, n))])
        for position, (job, release) in enumerate(runs):
            try:
                slots[position] = self._series_of(job, release, (tag, position))
            except Unavailable as error:
                done[position] = Attempt("unavailable", str(error))
        if not all(series.attempts for series in slots.values()):
            for position, series in slots.items():
                series.number, series.attempts = series.number + bool(series.attempts), []
                try:
                    self._keep(series, self._run(*runs[position], f"{len(runs) - position} to go"))
                except Unavailable as error:
                    done[position] = Attempt("unavailable", str(error))
        return [done.get(n) or slots[n].attempts[0] for n in range(len(runs))]

    def prepare(self, runs: Sequence[tuple[Job, Release]]) -> None:
        """Build environments, several at a time."""
        unique = {(release.version, job.needs): (job, release) for job, release in runs}
        with self.crowd(extra=1) as pool:
            list(pool.map(lambda run: self.prepare_one(*run), unique.values()))

    def prepare_one(self, job: Job, release: Release) -> None:
        with suppress(Unavailable):
            recipe = self.recipe(job, release)
            with self._provider.open(recipe, self._whole_because(job, recipe)):
                pass

    def needs_running(self, job: Job, release: Release) -> bool:
        return not self._is_stored(job, release, None)

    @contextmanager
    def crowd(self, extra: int = 0) -> Iterator[ThreadPoolExecutor]:
        workers = self.options.jobs or min(host.cores() + extra, 8)
        with ThreadPoolExecutor(workers) as pool, interrupt.propagated():
            yield pool

    def close(self) -> None:
        self.store.close()

    def _is_stored(self, job: Job, release: Release, tag: object) -> bool:
        """True also if there is nothing to run."""
        try:
            return bool(self._series_of(job, release, tag).attempts)
        except Unavailable:
            return True

    def _series_of(self, job: Job, release: Release, tag: object = None) -> _Series:
        recipe = self.recipe(job, release)
        key = digest(job.identity, recipe.identity, self.options.build, _runner(), tag)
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

    def _run(
        self, job: Job, release: Release, note: str = "", transcripts: Transcripts = None
    ) -> Run:
        recipe = self.recipe(job, release)
        if job.needs_memory > (free := host.free_memory_bytes()):
            raise Unavailable(f"it needs {size(job.needs_memory)} of memory; {size(free)} is free")
        label = f"{job} on {release}"
        may_repeat = True
        while True:
            interrupt.check()
            with (
                self._provider.open(recipe, self._whole_because(job, recipe)) as environment,
                self.cache.work_folder() as work,
            ):
                if job.device == "cuda":
                    self._provider.require_gpu(environment)
                try:
                    with self.progress.running(f"Running {label}" + (f", {note}" if note else "")):
                        run = run_locally(job, environment, work, transcripts)
                except NeedsWhole as reached:
                    self.progress.say(f"{label} runs again on a whole install: {reached}")
                    self._fell_back[job.case.source, recipe.identity] = str(reached)
                    continue
                finally:
                    damaged = [layer for layer in environment.layers if not layer.intact()]
                    for layer in damaged:
                        self.cache.discard(layer)
            # Damage that comes back on a new copy is the script's own doing, and part of its run.
            if may_repeat and (damaged or judge.KILLED_FROM_OUTSIDE in run.attempt.detail):
                may_repeat = False
                continue
            self.progress.say(f"{label}: {run.attempt.brief}" + (f" ({note})" if note else ""))
            if not run.attempt.ran:
                raise Unavailable(run.attempt.detail)
            return run

    def _whole_because(self, job: Job, recipe: Recipe) -> str:
        if self.options.build == "whole":
            return "--build whole was given"
        if job.device == "cuda":
            return "it runs on CUDA"
        if syntax.catches_gpu_errors(job.case.tree):
            return "it tries a GPU call inside `try`"
        return self._fell_back.get((job.case.source, recipe.identity), "")


def open_lab(options: Options, progress: Progress) -> AbstractContextManager[Lab]:
    interrupt.reset()
    return closing(Lab(options, progress))


def obstacle(job: Job) -> str | None:
    """Why a job can run on no release here."""
    if job.device == "cuda" and not host.gpu():
        return "this host has no NVIDIA GPU"
    if job.device == "cpu" and job.case.cuda_line:
        return f"the script needs CUDA at line {job.case.cuda_line}"
    return None


@functools.cache
def _runner() -> str:
    """Whatever of ours, or of this machine's, could make the same job end differently."""
    worker = [path.read_text() for path in sorted(INSIDE.glob("*.py"))]
    return digest("local", worker, judge.REVISION, SLIM_REVISION, host.identity())
