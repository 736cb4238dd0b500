"""What runs on a Dask worker: a lab of its own, on its own cache and store."""

import functools
import platform
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torchwhen.attempts.lab import Runs, Surroundings
from torchwhen.attempts.local import LocalLab
from torchwhen.common import shipped
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root, digest
from torchwhen.model.attempt import Attempt
from torchwhen.model.config import Config
from torchwhen.model.job import Job
from torchwhen.model.options import Options
from torchwhen.model.release import Release
from torchwhen.progress import Progress
from torchwhen.releases import cuda
from torchwhen.running import host
from torchwhen.running.jobs import JobMaker

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # the same in all of a machine's containers


@dataclass(frozen=True)
class Sender:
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


_labs: dict[str, tuple[LocalLab, _Log]] = {}
_lock = threading.Lock()


@functools.cache
def code_digest() -> str:
    """Jobs and attempts travel as pickles, and the worker judges, so both ends must agree."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return digest([path.read_bytes() for path in files if not path.is_relative_to(shipped.CASES)])


def describe() -> Worker:
    return Worker(
        address="",
        machine=_BOOT_ID.read_text() if _BOOT_ID.exists() else platform.node(),
        has_gpu=bool(host.gpu()),
        code=code_digest(),
        had=frozenset(path.name for path in _shares().glob("*")),
    )


def perform[R](sender: Sender, share: str, work: Callable[[LocalLab], R]) -> tuple[R, list[str]]:
    """The result, and the lines of progress that it made."""
    with _lock:
        if sender.name not in _labs:
            log = _Log()
            _labs[sender.name] = LocalLab(sender.options, sender.config, log), log
        lab, log = _labs[sender.name]
    _shares().mkdir(exist_ok=True)
    (_shares() / share).touch()
    result = work(lab)
    lines, log.lines = log.lines, []
    return result, lines


def close(sender_name: str) -> None:
    """Work that is still going stops at its next use of the store."""
    with _lock:
        if opened := _labs.pop(sender_name, None):
            opened[0].close()


def first_attempts(runs: Runs, lab: LocalLab) -> list[Attempt]:
    runs = _fitted(runs, lab)
    lab.run_together(runs)
    return [lab.attempt(*run) for run in runs]


def attempt(job: Job, release: Release, number: int, note: str, lab: LocalLab) -> Attempt:
    return lab.attempt(*_fitted([(job, release)], lab)[0], number, note)


def timing_round(runs: Runs, number: int, lab: LocalLab) -> list[Attempt]:
    return lab.round(_fitted(runs, lab), number)


def surroundings(job: Job, release: Release, lab: LocalLab) -> Surroundings | Unavailable:
    try:
        return lab.surroundings(*_fitted([(job, release)], lab)[0])
    except Unavailable as error:
        return error


def _fitted(runs: Runs, lab: LocalLab) -> Runs:
    """The memory limit and the CUDA variant follow this machine, not the client's."""

    def limit(job: Job) -> int:
        return JobMaker(lab.options, lab.config).memory_limit(job.case)

    def suited(job: Job, release: Release) -> Release:
        if job.device == "cpu" or not release.builds:
            return release
        return Release(release.version, *cuda.choose(release.builds, host.gpu(), lab.options.cuda))

    return [(replace(job, memory=limit(job)), suited(job, release)) for job, release in runs]


def _shares() -> Path:
    return cache_root() / "cluster"
