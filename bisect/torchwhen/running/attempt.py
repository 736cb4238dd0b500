"""One process run of a case."""

import re
from dataclasses import dataclass
from typing import Literal

from torchwhen.results import Outcome, Sample, Setup
from torchwhen.text import duration, size

# What a failure says is missing: part of torch's API, a package that the script imports, one
# that torch or another package imports, or a name that the script never defined.
Lack = Literal["api", "package", "dependency", "name"]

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
    stack: str = ""
    stdout: str = ""
    stderr: str = ""
    stdout_is_whole: bool = True
    sample: Sample | None = None
    setup: Setup | None = None
    date: str | None = None
    wrote: tuple[str, ...] = ()  # files outside its scratch folder

    @property
    def ran(self) -> bool:
        return self.outcome != "unavailable"

    @property
    def failed(self) -> bool:
        return self.outcome not in ("pass", "unavailable")

    @property
    def hit_a_limit(self) -> bool:
        return self.outcome in ("timeout", "oom")

    @property
    def wanted_a_gpu(self) -> bool:
        return bool(_NO_GPU.search(self.message))

    @property
    def brief(self) -> str:
        """For a line of progress."""
        if self.failed or not self.sample:
            return str(self)
        peak = self.sample.peak_bytes
        return duration(self.sample.seconds) + ("" if peak is None else f", {size(peak)}")

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}" if self.detail else self.outcome
