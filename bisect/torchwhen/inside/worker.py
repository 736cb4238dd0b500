"""Run one script as plain `python` would, and tell the host how it went."""

import os
import sys
from types import ModuleType
from typing import Any, Dict, List

from . import events, exceptions, kernel, runners
from .clock import Clock
from .events import emit

_keep_alive: List[object] = []


def main() -> None:
    job = events.job()
    if job["command"]:
        from . import command

        command.run(job)
    if job["ranks"] and "TORCHWHEN_RANK" not in os.environ:
        from . import ranks

        ranks.run(job["ranks"])
    _keep_alive.append(sys.modules["__main__"])
    clock = Clock(job)
    emit("started", folders=events.own_folders())
    try:
        emit("measured", **_run(job, clock))
    except SystemExit as stop:
        if stop.code and not runners.failed:
            exceptions.report(stop.__context__ or stop)  # what was caught says more than the exit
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
        if job["leak"] and not job["ranks"]:  # a bare script is its own kernel
            return kernel.measure(lambda: _run_script(job).clear(), None, True)
        return clock.sample()
    if "kernel" not in namespace:
        emit("cannot-run", reason="the script exits before it defines kernel()")
        sys.exit(1)
    # Ranks wait for one another in a kernel, so each must call it as often as the others do.
    if not job["measured"] or job["ranks"]:
        kernel.check(namespace["kernel"](), namespace.get("verify"))
        return clock.sample()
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
            source = file.read()
        code = compile(source, job["path"], "exec")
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
    else:
        if "def test" in source and not job["kernel"]:
            from . import uncalled

            uncalled.call_tests(module, source)
    return module.__dict__
