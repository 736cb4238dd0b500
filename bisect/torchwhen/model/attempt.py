"""One process run of a case."""

import re
from dataclasses import dataclass, field
from typing import Literal

from torchwhen.common.text import duration, size
from torchwhen.model.metrics import Sample
from torchwhen.model.results import Outcome, Setup

# What a failure says is missing: part of torch's API, a package that the script imports, one
# that torch or another package imports, a name that the script never defined, a file that it
# reads, a folder that it saves into, or an environment variable.
Lack = Literal["api", "package", "dependency", "name", "file", "folder", "variable"]
# Why an attempt is `unavailable`, where that decides what happens next: something outside the run
# killed it, or it is a test that pytest chose not to run.
Excuse = Literal["killed", "skipped"]

# Fingerprints of what a run saw of the user's files; None for a file that was not there.
Inputs = dict[str, str | None]

SESSION = ""

_NO_GPU = re.compile(
    r"no NVIDIA driver|No CUDA GPUs|no CUDA-capable|not compiled with CUDA|driver version is insuff"
)


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome  # never `unsupported`: only other releases can show that
    detail: str = ""
    cause: str = ""  # the exception's type, the signal, or the exit status
    message: str = ""
    lines: tuple[int, ...] = ()  # the script's statements on the stack, outermost first
    functions: tuple[str, ...] = ()  # the script's functions on the stack
    importing: bool = False
    lacks: Lack | None = None
    lacking: str = ""  # the module, file, folder or variable, as the script or torch names it
    excuse: Excuse | None = None
    stack: str = ""
    stdout: str = ""
    stderr: str = ""
    stdout_is_whole: bool = True
    seeded: tuple[str, ...] = ()  # of torch, numpy and random, those that only torchwhen seeded
    sample: Sample | None = None
    setup: Setup | None = None
    date: str | None = None
    wrote: tuple[str, ...] = ()  # what it really changed, of the paths given with --writable
    # With pytest: each test's own attempt, that of a file that could not be collected, and
    # under SESSION whatever belongs to no test. The rest of this attempt is its first failure.
    tests: dict[str, Attempt] = field(default_factory=dict, hash=False)

    @property
    def ran(self) -> bool:
        return self.outcome != "unavailable"

    @property
    def failed(self) -> bool:
        return self.outcome not in ("pass", "unavailable")

    @property
    def hit_a_limit(self) -> bool:
        return any(each.outcome in ("timeout", "oom") for each in (self, *self.tests.values()))

    @property
    def wanted_a_gpu(self) -> bool:
        return bool(_NO_GPU.search(self.message))

    @property
    def brief(self) -> str:
        """For a line of progress."""
        if self.tests and self.failed:
            return f"{sum(each.failed for each in self.tests.values())} failed; the first is {self}"
        if self.failed or not self.sample:
            return str(self)
        peak = self.sample.peak_bytes
        return duration(self.sample.seconds) + ("" if peak is None else f", {size(peak)}")

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}" if self.detail else self.outcome
