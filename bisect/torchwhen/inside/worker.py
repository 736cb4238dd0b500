"""Run one script as plain `python` would, and tell the host how it went."""

import os
import sys
from types import ModuleType
from typing import Any, Dict, List

from . import events, exceptions, kernel
from .clock import Clock
from .events import emit

_keep_alive: List[object] = []


def main() -> None:
    job = events.job()
    if job["command"]:
        from . import command

        command.run(job)
    _keep_alive.append(sys.modules["__main__"])
    exceptions.watch()
    clock = Clock(job)
    emit("started")
    try:
        emit("measured", **_run(job, clock))
    except SystemExit as stop:
        if stop.code:
            # The exception behind the exit says more: one that was caught, or pytest's last.
            cause = stop.__context__ or getattr(sys, "last_value", None) or stop
            if not exceptions.failed_tests:
                exceptions.report(cause)
        raise
    except BaseException as error:
        exceptions.report(error)
        below = exceptions.own_frames_removed(error)
        sys.excepthook(type(error), error.with_traceback(below), below)
        sys.exit(1)
    finally:
        emit("finished")


def _run(job: Dict[str, Any], clock: Clock) -> Dict[str, Any]:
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
