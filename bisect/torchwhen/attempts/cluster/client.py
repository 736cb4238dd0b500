"""A lab whose attempts come from the labs of a cluster's workers."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from torchwhen.attempts.cluster import portable, remote
from torchwhen.attempts.cluster.remote import Sender
from torchwhen.attempts.cluster.workers import Share, WorkerLost, Workers, connect
from torchwhen.attempts.lab import Lab, Runs, Surroundings
from torchwhen.attempts.local import LocalLab
from torchwhen.common import interrupt
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.common.files import digest
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.config import Config
from torchwhen.model.job import Job
from torchwhen.model.needs import is_local
from torchwhen.model.options import Options
from torchwhen.model.release import Release
from torchwhen.progress import Progress

_MOST_THREADS = 256  # they only wait for workers


class ClusterLab(Lab):
    """Attempts are stored by the workers."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._seen: dict[Share, dict[tuple[str, int], Attempt]] = defaultdict(dict)
        self._moved_kernels: set[Share] = set()

    def until_done[R](self, work: Callable[[], R]) -> R:
        """Starts over when a kernel loses its worker; all other attempts are then replayed."""
        while True:
            with suppress(WorkerLost):
                return work()
            while self._moved_kernels:  # the lost host's times cannot stand beside another's
                self._seen[self._moved_kernels.pop()].clear()

    def each[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        threads = max(1, min(len(items), _MOST_THREADS))
        with interrupt.pool(threads) as pool:
            return list(pool.map(work, items))

    def in_turn(self, columns: Sequence[Runs]) -> Sequence[Runs]:
        """A release's cells go to its worker together, and all workers are busy at once."""
        batches: dict[tuple[Share, Release], list[Job]] = defaultdict(list)
        for job, release in chain.from_iterable(columns):
            portable.require_fetchable(release)
            if (_name(job, release), 0) not in self._seen[_share(job, release)]:
                batches[_share(job, release), release].append(job)
        for share, _ in batches:
            self._workers.place(share)

        def run(key: tuple[Share, Release]) -> None:
            release, jobs = key[1], batches[key]
            work = partial(remote.first_attempts, _portable([(job, release) for job in jobs]))
            for job, attempt in zip(jobs, self._call(jobs[0], release, work), strict=True):
                self._remember(job, release, 0, attempt)

        self.each(run, list(batches))
        return columns

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        if seen := self._seen[_share(job, release)].get((_name(job, release), number)):
            return seen
        work = partial(remote.attempt, portable.without_folder(job), release, number, note)
        return self._remember(job, release, number, self._call(job, release, work))

    def round(self, runs: Runs, number: int) -> list[Attempt]:
        return self._call(*runs[0], partial(remote.timing_round, _portable(runs), number))

    def surroundings(self, job: Job, release: Release) -> Surroundings:
        work = partial(remote.surroundings, portable.without_folder(job), release)
        found = self._call(job, release, work)
        if isinstance(found, Unavailable):
            raise found
        return found

    def _call[R](self, job: Job, release: Release, work: Callable[[LocalLab], R]) -> R:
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


@contextmanager
def on_cluster(
    address: str, options: Options, config: Config, cases: Sequence[Case], progress: Progress
) -> Iterator[ClusterLab]:
    if any(map(is_local, options.requirements)) or any(case.command for case in cases):
        raise BadInput("A project's files are not on the workers. Use --shard, not --scheduler.")
    for case in cases:
        portable.require_self_contained(case)
    with connect(address, Sender(uuid.uuid4().hex, options, config), progress) as workers:
        yield ClusterLab(workers)


def _share(job: Job, release: Release) -> Share:
    """A kernel stays on one worker for all releases, so that all its times are one host's."""
    what = ("kernel", job.case.name) if job.measured else ("release", str(release))
    return Share(digest(what, job.device), job.device == "cuda")


def _name(job: Job, release: Release) -> str:
    return digest(job.identity, job.needs, str(release))


def _portable(runs: Runs) -> Runs:
    return [(portable.without_folder(job), release) for job, release in runs]
