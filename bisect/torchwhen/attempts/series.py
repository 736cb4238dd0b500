"""The attempts of one job on one release: those that are stored and still good, and new ones."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torchwhen.common.files import digest
from torchwhen.envs.environment import SLIM_REVISION
from torchwhen.envs.venv import INSIDE
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.release import Release
from torchwhen.running import host, inputs, judge
from torchwhen.running.execution import Run
from torchwhen.running.executor import Executor
from torchwhen.running.launch import runner_identity
from torchwhen.running.staging import hub_settings
from torchwhen.store.attempts import Store


@dataclass
class Series:
    store: Store
    key: str
    number: int
    attempts: list[Attempt] = field(default_factory=list)
    _running: int = 0
    _changed: threading.Condition = field(default_factory=threading.Condition)

    @contextmanager
    def place_among(self, count: int) -> Iterator[bool]:
        """Whether one more run is needed to have this many, counting those that are going on."""
        with self._changed:
            is_needed = len(self.attempts) + self._running < count
            self._running += is_needed
        try:
            yield is_needed
        finally:
            with self._changed:
                self._running -= is_needed
                self._changed.notify_all()

    def wait_for_a_run(self) -> None:
        with self._changed:
            if self._running:
                self._changed.wait(0.1)

    def keep(self, run: Run) -> Attempt:
        self.store.add(self.key, self.number, run.attempt, run.inputs)
        self.attempts.append(run.attempt)
        return run.attempt


class Ledger:
    def __init__(self, store: Store, executor: Executor, options: Options) -> None:
        self._store, self._executor, self._options = store, executor, options
        self._series: dict[str, Series] = {}
        self._lock = threading.Lock()

    def of(self, job: Job, release: Release, tag: object = None) -> Series:
        runner = runner_identity(job)  # with no engine, this stops before anything is installed
        recipe = self._executor.recipe(job, release, first=True)
        # A trade keeps the packages that it starts with, where another job may fall back on older.
        how = self._options.build, runner, bool(job.needs.preferred), sorted(hub_settings().items())
        key = digest(job.identity, recipe.identity, how, _ours(), tag)
        with self._lock:
            if key not in self._series:
                number, stored = self._store.latest(key)
                if self._options.fresh:
                    self._series[key] = Series(self._store, key, number + 1)
                else:
                    good = [attempt for attempt, seen in stored if inputs.are_unchanged(seen)]
                    self._series[key] = Series(self._store, key, number, good)
            return self._series[key]


@functools.cache
def _ours() -> str:
    """Whatever of ours, or of this machine's, could make the same job end differently."""
    worker = [path.read_text() for path in sorted(INSIDE.glob("*.py"))]
    return digest(worker, judge.REVISION, SLIM_REVISION, host.identity())
