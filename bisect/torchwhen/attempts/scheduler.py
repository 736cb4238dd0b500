"""What may run beside what: downloads and ordinary cells together, measurements alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable
from torchwhen.envs.cache import LayerCache
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.running import host
from torchwhen.running.execution import Run
from torchwhen.running.executor import Executor
from torchwhen.running.turns import Turns

_SLIM_BUILD_BYTES = 750_000_000


class Scheduler:
    def __init__(self, executor: Executor, cache: LayerCache, jobs: int | None) -> None:
        self._executor = executor
        self._cache = cache
        self._jobs = jobs

    @contextmanager
    def crowd(self, extra: int = 0) -> Iterator[ThreadPoolExecutor]:
        workers = self._jobs or min(host.cores() + extra, 8)
        with interrupt.pool(workers) as pool:
            yield pool

    def measure(self, runs: Sequence[tuple[Job, Release]]) -> Iterator[Run | Attempt]:
        """Build as many environments as the cache holds first: a download would split a pair."""
        together = self._starts_together(runs[0][0])
        held = max(1, (self._cache.cap_bytes() or 0) // _SLIM_BUILD_BYTES // together) * together
        for start in range(0, len(runs), together):
            if start % held == 0:
                self.prepare(runs[start : start + held])
            left = len(runs) - start - together
            note = f"{left} more in this round" if len(runs) > 4 and left > 0 else ""
            yield from self._run_in_turns(runs[start : start + together], note)

    def _starts_together(self, job: Job) -> int:
        if not job.case.kernel or job.needs_memory or job.device == "cuda":
            return 1
        return max(1, min(self._jobs or 2 * host.cores(), self._executor.how_many_fit(job), 4))

    def _run_in_turns(self, runs: Sequence[tuple[Job, Release]], note: str) -> list[Run | Attempt]:
        """An attempt in place of a run says why there was none."""
        turns = Turns(len(runs))

        def run(position: int) -> Run | Attempt:
            try:
                with turns.of(position) as turn:
                    return self._executor.run(*runs[position], note, turn=turn)
            except Unavailable as error:
                return Attempt("unavailable", str(error))

        with interrupt.pool(len(runs)) as pool:
            results = list(pool.map(run, range(len(runs))))
        if len(runs) > 1 and any(isinstance(r, Run) and r.attempt.hit_a_limit for r in results):
            return [result for each in runs for result in self._run_in_turns([each], note)]
        return results

    def prepare(self, runs: Sequence[tuple[Job, Release]]) -> None:
        """Build environments, several at a time."""
        unique = {(release.version, job.needs): (job, release) for job, release in runs}
        with self.crowd(extra=1) as pool:
            list(pool.map(lambda run: self._executor.prepare(*run), unique.values()))
