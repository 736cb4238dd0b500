"""The check of the torch that gets imported, and the time and memory taken without it."""

import os
import time
from types import ModuleType
from typing import Any, Dict

from . import kernel
from .events import emit
from .imports import after_import, before_import


class Clock:
    def __init__(self, job: Dict[str, Any]) -> None:
        self._job = job
        self._started = self._import_started = time.perf_counter()
        self._resident = kernel.resident("VmRSS")
        before_import("torch", self._importing)
        after_import("torch", self._imported)

    def _importing(self, torch: ModuleType) -> None:
        if not os.path.realpath(torch.__file__ or "").startswith(self._job["torch_folder"]):
            emit("cannot-run", reason="`import torch` found {} instead".format(torch.__file__))
            os._exit(1)
        self._import_started = time.perf_counter()
        emit("importing", at=time.monotonic(), folder=os.path.dirname(torch.__file__ or ""))

    def _imported(self, torch: ModuleType) -> None:
        build = getattr(torch, "version", None)
        emit(
            "imported",
            at=time.monotonic(),
            version=str(getattr(torch, "__version__", "")),
            cuda=getattr(build, "cuda", None),
            commit=getattr(build, "git_version", None),
        )
        if self._job["measured"]:
            self._resident = kernel.restart_peak()
        self._started += time.perf_counter() - self._import_started

    def sample(self) -> Dict[str, Any]:
        seconds, peak = kernel.now() - self._started, kernel.resident("VmHWM")
        added = peak - self._resident if peak and self._resident else None
        return {"seconds": seconds, "peak_bytes": added, "leak_bytes": None}
