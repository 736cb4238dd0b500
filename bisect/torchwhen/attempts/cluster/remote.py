"""What runs on a Dask worker: a lab of its own, on its own cache and store."""

import functools
import platform
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import torchwhen
from torchwhen.common import shipped
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root, digest
from torchwhen.envs.recipe import Recipe
from torchwhen.model.attempt import Attempt
from torchwhen.model.config import Config
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.release import Release
from torchwhen.progress import Progress
from torchwhen.releases import cuda
from torchwhen.running import host
from torchwhen.workflows.lab import Lab

Result = TypeVar("Result")
Runs = Sequence[tuple[Job, Release]]

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # the same in all of a machine's containers


@dataclass(frozen=True)
class Session:
    """One matrix run. The client's settings replace any that a worker has."""

    name: str
    options: Options
    config: Config


@dataclass(frozen=True)
class Worker:
    address: str
    machine: str
    has_gpu: bool
    code: str
    had: frozenset[str]  # the shares of work that its cache has seen


class _Log(Progress):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, line: str) -> None:
        self.lines.append(line)


_labs: dict[str, tuple[Lab, _Log]] = {}
_lock = threading.Lock()


@functools.cache
def code_digest() -> str:
    """Jobs and attempts travel as pickles, and the worker judges, so both ends must agree."""
    files = sorted(Path(torchwhen.__file__).parent.rglob("*.py"))
    return digest([path.read_bytes() for path in files if not path.is_relative_to(shipped.CASES)])


def describe() -> Worker:
    return Worker(
        address="",
        machine=_BOOT_ID.read_text() if _BOOT_ID.exists() else platform.node(),
        has_gpu=bool(host.gpu()),
        code=code_digest(),
        had=frozenset(path.name for path in _shares().glob("*")),
    )


def perform[Result](
    session: Session, share: str, work: Callable[[Lab], Result]
) -> tuple[Result, list[str]]:
    """The result, and the lines of progress that it made."""
    with _lock:
        if session.name not in _labs:
            _labs[session.name] = _open(session)
        lab, log = _labs[session.name]
    _shares().mkdir(exist_ok=True)
    (_shares() / share).touch()
    result = work(lab)
    lines, log.lines = log.lines, []
    return result, lines


def close(session_name: str) -> None:
    """Work that is still going stops at its next use of the store."""
    with _lock:
        if opened := _labs.pop(session_name, None):
            opened[0].close()


def first_attempts(runs: Runs, lab: Lab) -> list[Attempt]:
    runs = _fitted(runs, lab)
    with lab.scheduler.crowd() as pool:
        shared = (run for run in runs if not run[0].runs_alone)
        list(pool.map(lambda run: lab.attempt_in_a_crowd(*run), shared))
    return [lab.attempt(*run) for run in runs]


def attempt(job: Job, release: Release, number: int, note: str, lab: Lab) -> Attempt:
    return lab.attempt(*_fitted([(job, release)], lab)[0], number, note)


def timing_round(runs: Runs, number: int, lab: Lab) -> list[Attempt]:
    return lab.round(_fitted(runs, lab), number)


def recipe(job: Job, release: Release, lab: Lab) -> Recipe | Unavailable:
    try:
        return lab.executor.recipe(*_fitted([(job, release)], lab)[0])
    except Unavailable as error:
        return error


def _fitted(runs: Runs, lab: Lab) -> Runs:
    """The memory limit and the CUDA variant follow this machine, not the client's."""

    def limit(job: Job) -> int:
        return lab.jobs.memory_limit(job.case)

    def suited(job: Job, release: Release) -> Release:
        if job.device == "cpu" or not release.builds:
            return release
        return Release(release.version, *cuda.choose(release.builds, host.gpu(), lab.options.cuda))

    return [(replace(job, memory=limit(job)), suited(job, release)) for job, release in runs]


def _open(session: Session) -> tuple[Lab, _Log]:
    log = _Log()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as config:
        config.write(session.config.model_dump_json(indent=1, exclude_none=True))
        config.flush()
        # Each job already carries its variables' values, as they were on the client.
        options = session.options.model_copy(update={"config": Path(config.name), "env": ()})
        return Lab(options, log), log


def _shares() -> Path:
    return cache_root() / "cluster"
