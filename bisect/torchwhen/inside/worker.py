"""Run one script as plain `python` would, and tell the host how it went."""

import faulthandler
import json
import os
import signal
import sys
import time
import traceback
from types import ModuleType, TracebackType
from typing import Any, Dict, List, Optional

from . import events, kernel
from .events import emit
from .imports import after_import, before_import

_keep_alive: List[object] = []
_failed_tests: List[object] = []


def main() -> None:
    with open(os.path.join(events.FOLDER, "job.json")) as file:
        job = json.load(file)
    stacks = open(os.path.join(events.FOLDER, "stacks"), "a")  # noqa: SIM115 - used at a crash
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR2, stacks)  # the supervisor asks where a hang is
    _keep_alive.extend([stacks, sys.modules["__main__"]])
    clock = _Clock(job)
    after_import("unittest.result", _report_first_failed_test)
    emit("started")
    try:
        emit("measured", **_run(job, clock))
    except SystemExit as stop:
        if stop.code:
            # The exception behind the exit says more: one that was caught, or pytest's last.
            cause = stop.__context__ or getattr(sys, "last_value", None) or stop
            if not _failed_tests:
                _report(cause)
        raise
    except BaseException as error:
        below = _report(error)
        sys.excepthook(type(error), error.with_traceback(below), below)
        sys.exit(1)
    finally:
        emit("finished")


def _run(job: Dict[str, Any], clock: "_Clock") -> Dict[str, Any]:
    namespace = _run_script(job)
    if not job["kernel"]:
        if job["leak"]:  # a bare script is its own kernel
            return kernel.measure(lambda: _run_script(job).clear(), None, True)
        return clock.sample()
    if "kernel" not in namespace:
        emit("cannot-run", reason="the script exits before it defines kernel()")
        sys.exit(1)
    if not job["measured"]:
        kernel.check(namespace["kernel"](), namespace.get("verify"))
        return {}
    _wait_for_the_others(b"R")
    sample = kernel.measure(namespace["kernel"], namespace.get("verify"), job["leak"])
    _wait_for_the_others(b"D")
    return sample


def _wait_for_the_others(ready_or_done: bytes) -> None:
    """See running/turns.py."""
    ask, go = (os.path.join(events.FOLDER, name) for name in ("ask", "go"))
    if os.path.exists(ask):
        emit("waiting")
        with open(ask, "wb", buffering=0) as asking, open(go, "rb", buffering=0) as answer:
            asking.write(ready_or_done)
            answer.read(1)
        emit("resumed")


def _run_script(job: Dict[str, Any]) -> Dict[str, Any]:
    module = ModuleType(job["module"])
    module.__file__ = job["path"]
    sys.modules["__main__"] = sys.modules[job["module"]] = module
    sys.argv = [job["path"]] + job["args"]
    sys.path.insert(0, job["folder"])
    try:
        with open(job["path"], encoding="utf-8") as file:
            code = compile(file.read(), job["path"], "exec")
    except SyntaxError as error:
        emit(
            "cannot-run",
            reason="Python {}.{} cannot parse line {}: {}".format(
                sys.version_info[0], sys.version_info[1], error.lineno, error.msg
            ),
        )
        raise
    try:
        exec(code, module.__dict__)
    except SystemExit as stop:
        if stop.code:
            raise
    return module.__dict__


class _Clock:
    """Checks the torch that gets imported, and times the script without that import."""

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
        emit("importing")

    def _imported(self, torch: ModuleType) -> None:
        build = getattr(torch, "version", None)
        emit(
            "imported",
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


def _report_first_failed_test(module: Any) -> None:
    """unittest.main() exits in the same way whatever failed."""

    def watch(name: str) -> None:
        original = getattr(module.TestResult, name)

        def watched(self: Any, *args: Any) -> Any:
            if args[-1] and not _failed_tests:
                _failed_tests.append(_report(args[-1][1]))
            return original(self, *args)

        setattr(module.TestResult, name, watched)

    for name in ("addError", "addFailure", "addSubTest"):
        watch(name)


def _report(error: BaseException) -> Optional[TracebackType]:
    """Returns the traceback without the worker's own frames."""
    below = error.__traceback__
    while below and below.tb_frame.f_globals.get("__package__") == __package__:
        below = below.tb_next
    try:
        message = str(error)
    except Exception:
        message = ""
    emit(
        "raised",
        type=type(error).__name__,
        assertion=isinstance(error, AssertionError),
        message=message[:4000],
        frames=[(f.f_code.co_filename, n, f.f_code.co_name) for f, n in traceback.walk_tb(below)],
        stack="".join(traceback.format_exception(type(error), error, below))[-8000:],
    )
    return below
