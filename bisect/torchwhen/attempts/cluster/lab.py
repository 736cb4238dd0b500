"""A lab whose attempts come from the labs of a cluster's workers."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from torchwhen.attempts.cluster import portable, remote
from torchwhen.attempts.cluster.remote import Result, Runs, Session
from torchwhen.attempts.cluster.workers import Share, WorkerLost, Workers, connect
from torchwhen.common import interrupt
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.common.files import digest
from torchwhen.envs.recipe import Recipe
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.running.executor import Executor
from torchwhen.workflows.lab import Lab

_Item = TypeVar("_Item")
_MOST_THREADS = 256  # they only wait for workers


class ClusterLab(Lab):
    """Shares the client's settings and catalogs. Attempts are stored by the workers."""

    def __init__(self, local: Lab, workers: Workers) -> None:
        vars(self).update(vars(local))
        self.executor = _RemoteRecipes(self)
        self._workers = workers
        self._seen: dict[Share, dict[tuple[str, int], Attempt]] = defaultdict(dict)
        self._moved_kernels: set[Share] = set()

    def until_done(self, work: Callable[[], Result]) -> Result:
        """Starts over when a kernel loses its worker; all other attempts are then replayed."""
        while True:
            with suppress(WorkerLost):
                return work()
            while self._moved_kernels:  # the lost host's times cannot stand beside another's
                self._seen[self._moved_kernels.pop()].clear()

    def side_by_side(self, work: Callable[[_Item], Result], items: Sequence[_Item]) -> list[Result]:
        threads = max(1, min(len(items), _MOST_THREADS))
        with interrupt.pool(threads) as pool:
            return list(pool.map(work, items))

    def run_first_attempts(self, runs: Runs) -> None:
        """A release's cells go to its worker together, and all workers are busy at once."""
        batches: dict[tuple[Share, Release], list[Job]] = defaultdict(list)
        for job, release in runs:
            portable.require_fetchable(release)
            if self.needs_running(job, release):
                batches[_share(job, release), release].append(job)
        for share, _ in batches:
            self._workers.place(share)

        def run(key: tuple[Share, Release]) -> None:
            release, jobs = key[1], batches[key]
            work = partial(remote.first_attempts, _portable([(job, release) for job in jobs]))
            for job, attempt in zip(jobs, self.call(jobs[0], release, work), strict=True):
                self._remember(job, release, 0, attempt)

        self.side_by_side(run, list(batches))

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        if seen := self._seen[_share(job, release)].get((_name(job, release), number)):
            return seen
        work = partial(remote.attempt, portable.without_folder(job), release, number, note)
        return self._remember(job, release, number, self.call(job, release, work))

    def round(self, runs: Runs, number: int) -> list[Attempt]:
        return self.call(*runs[0], partial(remote.timing_round, _portable(runs), number))

    def needs_running(self, job: Job, release: Release) -> bool:
        return (_name(job, release), 0) not in self._seen[_share(job, release)]

    def call(self, job: Job, release: Release, work: Callable[[Lab], Result]) -> Result:
        share = _share(job, release)
        while True:
            try:
                return self._workers.call(share, work)
            except WorkerLost:
                if job.measured:
                    self._moved_kernels.add(share)
                    raise

    def _remember(self, job: Job, release: Release, number: int, attempt: Attempt) -> Attempt:
        portable.require_nothing_missed(job.case, attempt)
        self._seen[_share(job, release)][_name(job, release), number] = attempt
        return attempt


class _RemoteRecipes(Executor):
    """A finding compares the Python and packages that the workers resolved."""

    def __init__(self, lab: ClusterLab) -> None:
        self._lab = lab

    def recipe(self, job: Job, release: Release, *, first: bool = False) -> Recipe:
        work = partial(remote.recipe, portable.without_folder(job), release)
        found = self._lab.call(job, release, work)
        if isinstance(found, Unavailable):
            raise found
        return found


@contextmanager
def on_cluster(lab: Lab, address: str, cases: Sequence[Case]) -> Iterator[ClusterLab]:
    if lab.jobs.local_packages or any(case.command for case in cases):
        raise BadInput("A project's files are not on the workers. Use --shard, not --scheduler.")
    for case in cases:
        portable.require_self_contained(case)
    with connect(
        address, Session(uuid.uuid4().hex, lab.options, lab.config), lab.progress
    ) as found:
        yield ClusterLab(lab, found)


def _share(job: Job, release: Release) -> Share:
    """A kernel stays on one worker for all releases, so that all its times are one host's."""
    what = ("kernel", job.case.name) if job.measured else ("release", str(release))
    return Share(digest(what, job.device), job.device == "cuda")


def _name(job: Job, release: Release) -> str:
    return digest(job.identity, job.needs, str(release))


def _portable(runs: Runs) -> Runs:
    return [(portable.without_folder(job), release) for job, release in runs]
