"""`cache fetch`: build environments now, for runs with no network later."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchwhen.analysis.rivals import trades
from torchwhen.attempts.local import LocalLab
from torchwhen.common.errors import Unavailable
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.workflows.session import Session


@dataclass(frozen=True)
class Fetched:
    release: Release
    problem: str | None


def fetch(session: Session[LocalLab], cases: Sequence[Case], spec: str) -> list[Fetched]:
    """Also those in which a bisect would rule out Python or a package as the cause."""
    rows = [
        session.row(session.jobs.job(case, device), session.catalogs.of(device).select(spec))
        for case in cases
        for device in session.options.device or case.devices[:1]
    ]
    runs = [(row.job, release) for row in rows for release in row.releases]

    def build(run: tuple[Job, Release]) -> Fetched | list[str]:
        try:
            return session.lab.executor.build(*run, checked=True)
        except Unavailable as error:
            return Fetched(run[1], str(error))

    with session.lab.scheduler.crowd(extra=1) as pool:
        built = list(pool.map(build, runs))
    ready = [run for run, layers in zip(runs, built, strict=True) if isinstance(layers, list)]
    for row in rows:
        positions = [n for n, release in enumerate(row.releases) if (row.job, release) in ready]
        for sides in pairwise(positions):
            for side, job, _, _ in trades(row, sides):
                session.lab.executor.prepare(job, row.releases[side])
    evicted = "the cache is too small to hold it too; raise cache_size in matrix.yaml"
    return [
        Fetched(release, None if all(map(session.lab.cache.has, each)) else evicted)
        if isinstance(each, list)
        else each
        for (_, release), each in zip(runs, built, strict=True)
    ]
