"""A job and a release become a run that counts: on the right build, in an undamaged environment."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from torchwhen.common import interrupt
from torchwhen.common.errors import BuildFailed, Unavailable
from torchwhen.common.text import LONG_MESSAGE, size
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.environment import Environment
from torchwhen.envs.provider import Provider
from torchwhen.envs.recipe import Recipe
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.model.results import now
from torchwhen.progress import Progress
from torchwhen.running import host
from torchwhen.running.attending import attend
from torchwhen.running.compiling import Compiling, NeedsHeaders
from torchwhen.running.execution import Disturbed, NeedsWhole, Run, run_locally
from torchwhen.running.inputs import NEVER_REPLAYED
from torchwhen.running.launch import Transcripts
from torchwhen.running.protection import CannotConfine
from torchwhen.running.pytest_progress import counting_tests
from torchwhen.running.pytest_runs import summed_up
from torchwhen.running.supplies import Supplies
from torchwhen.running.turns import Turn


def obstacle(job: Job) -> str | None:
    """Why a job can run on no release here."""
    if job.device == "cuda" and not host.gpu():
        return host.LACKS_A_GPU
    if job.device == "cpu" and job.case.cuda_line:
        return f"the script needs CUDA at line {job.case.cuda_line}"
    return None


def _code(job: Job) -> str:
    return job.case.source or job.case.typed


class Executor:
    def __init__(
        self, provider: Provider, cache: LayerCache, progress: Progress, *, always_whole: bool
    ) -> None:
        self._provider = provider
        self._supplies = Supplies(provider, progress)
        self._cache = cache
        self._progress = progress
        self._always_whole = always_whole
        self._fell_back: dict[tuple[str, str], str] = {}
        self._compiling = Compiling()
        self._said: set[str] = set()
        self._peaks: dict[str, int] = {}

    def how_many_fit(self, job: Job) -> int:
        """At once in the free memory, by twice what it has taken so far or else by its limit."""
        taken = 2 * self._peaks.get(str(job), 0)
        return host.free_memory_bytes() // (taken or job.memory)

    def recipe(self, job: Job, release: Release, *, first: bool = False) -> Recipe:
        """Raises Unavailable, with the reason, if the job cannot run on the release here.

        A run may show that it needs other packages. The `first` recipe never changes with that.
        """
        job = self._fitted(job, release)
        choose = self._supplies.first_recipe if first else self._supplies.recipe
        try:
            return choose(job, release)
        except BuildFailed:  # that is the outcome of a run, and no reason not to try one
            return choose(replace(job, needs=replace(job.needs, projects=())), release)

    def _fitted(self, job: Job, release: Release) -> Job:
        if reason := obstacle(job):
            raise Unavailable(reason)
        return replace(job, needs=self._compiling.needs(job, release))

    def prepare(self, job: Job, release: Release) -> None:
        """Build the environment ahead. A failure shows when the job runs."""
        with suppress(Unavailable):
            self.build(job, release, checked=job.measured)

    def build(self, job: Job, release: Release, *, checked: bool) -> list[str]:
        """The names of its layers, torch's first. A health check also writes its bytecode."""
        recipe = self._supplies.recipe(self._fitted(job, release), release)
        while True:
            with self._open(job, release, recipe) as environment:
                if not checked or self._provider.is_healthy(environment):
                    return [layer.folder.name for layer in environment.layers]

    def run(
        self,
        job: Job,
        release: Release,
        note: str = "",
        transcripts: Transcripts = None,
        turn: Turn | None = None,
    ) -> Run:
        """If a test ends pytest, the tests after it run in another process."""
        run = last = self._run_once(job, release, note, transcripts, turn)
        while last.cut_short_by and last.cut_short_by not in job.done:
            job, due = replace(job, done=tuple(run.attempt.tests)), last.tests_due
            last = self._run_once(job, release, "the remaining tests", transcripts, turn)
            attempt = summed_up(run.attempt, run.attempt.tests | last.attempt.tests)
            run = Run(attempt, run.inputs | last.inputs, max(run.peak_bytes, last.peak_bytes))
            if due and last.tests_due == due:  # tests whose names are new in each run
                break
        return run

    def attend(self, job: Job, release: Release, command: Sequence[str]) -> int:
        recipe = self.recipe(job, release)
        while True:
            with (
                self._open(job, release, recipe) as environment,
                self._cache.work_folder() as work,
                suppress(CannotConfine),
            ):
                if self._provider.is_healthy(environment):
                    return attend(job, environment, work, command)

    def _run_once(
        self, job: Job, release: Release, note: str, transcripts: Transcripts, turn: Turn | None
    ) -> Run:
        run_on = partial(self._run_on, job, release, note, transcripts, turn)
        try:
            return self._supplies.run(self._fitted(job, release), release, run_on)
        except BuildFailed as error:
            attempt = Attempt("error", str(error), "failed build", str(error), date=now())
            self._progress.say(f"{job} on {release}: {attempt}")
            return Run(attempt, NEVER_REPLAYED, 0)  # it may be for want of a library on this host

    def _run_on(
        self,
        job: Job,
        release: Release,
        note: str,
        transcripts: Transcripts,
        turn: Turn | None,
        recipe: Recipe,
    ) -> tuple[Run, Environment]:
        if job.needs_memory > (free := host.free_memory_bytes()):
            raise Unavailable(f"it needs {size(job.needs_memory)} of memory; {size(free)} is free")
        label = f"{job} on {release}"
        may_repeat = True
        while True:
            interrupt.check()
            with (
                self._open(job, release, recipe) as environment,
                self._cache.work_folder() as work,
            ):
                # A pass says nothing of a time or an output, and a container writes no bytecode.
                check_first = job.measured or job.follows == "output" or job.runner == "docker"
                if check_first and not self._provider.is_healthy(environment):
                    continue
                if job.device == "cuda":
                    self._provider.require_gpu(environment)
                try:
                    with (
                        self._progress.running(f"Running {label}" + (f", {note}" if note else "")),
                        counting_tests(job, work, label, self._progress),
                    ):
                        run = run_locally(job, environment, work, transcripts, turn)
                except CannotConfine:
                    continue
                except Disturbed:
                    job = replace(job, watched=False)
                    continue
                except NeedsHeaders:
                    self._compiling.note_a_lack(job, release)
                    continue
                except NeedsWhole as reached:
                    self._progress.say(f"{label} runs again on a whole install: {reached}")
                    self._fell_back[_code(job), recipe.identity] = str(reached)
                    continue
                finally:
                    damaged = [layer for layer in environment.layers if not layer.intact()]
                    for layer in damaged:
                        self._cache.discard(layer)
                if run.attempt.outcome == "pass":
                    self._provider.note_a_pass(environment)
                doubted = run.failed_to_import or run.attempt.failed
                again = run.failed_to_import
                if (
                    doubted
                    and not damaged
                    and not self._provider.is_healthy(environment, again=again)
                ):
                    continue
            # Damage that comes back on a new copy is the script's own doing, and part of its run.
            if may_repeat and (damaged or run.attempt.excuse == "killed"):
                may_repeat = False
                continue
            self._say(label, run.attempt, note)
            if not run.attempt.ran:
                raise Unavailable(run.attempt.detail)
            self._peaks[str(job)] = max(run.peak_bytes, self._peaks.get(str(job), 0))
            return run, environment

    def _say(self, label: str, attempt: Attempt, note: str) -> None:
        brief = attempt.brief
        if len(attempt.message) > LONG_MESSAGE and brief in self._said:
            brief = f"{attempt.outcome}: the same {attempt.cause}"
        self._said.add(brief)
        self._progress.say(f"{label}: {brief}" + (f" ({note})" if note else ""))

    def _open(
        self, job: Job, release: Release, recipe: Recipe
    ) -> AbstractContextManager[Environment]:
        headers = self._compiling.headers(job, release)
        return self._provider.open(recipe, self._whole_because(job, recipe), headers)

    def _whole_because(self, job: Job, recipe: Recipe) -> str:
        if self._always_whole:
            return "--build whole was given"
        if job.device == "cuda":
            return "it runs on CUDA"
        if job.case.catches_gpu_errors:
            return "it tries a GPU call inside `try`"
        return self._fell_back.get((_code(job), recipe.identity), "")
