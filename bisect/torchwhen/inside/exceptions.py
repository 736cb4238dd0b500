"""Tell the host of exceptions, and keep a stack for a crash or a hang."""

import faulthandler
import functools
import os
import signal
import traceback
from types import TracebackType
from typing import IO, Any, Dict, List, Optional

from . import events
from .imports import after_import

failed_tests: List[object] = []


def watch() -> None:
    catch_signals()
    after_import("unittest.result", _report_first_failed_test)


def catch_signals() -> None:
    faulthandler.enable(stacks())
    faulthandler.register(signal.SIGUSR2, stacks())  # the supervisor asks where a hang is


@functools.lru_cache()
def stacks() -> IO[str]:
    return open(os.path.join(events.FOLDER, "stacks"), "a")


def report(error: BaseException) -> None:
    events.emit("raised", **describe(error))


def describe(error: BaseException) -> Dict[str, Any]:
    below = own_frames_removed(error)
    try:
        message = str(error)
    except Exception:
        message = ""
    return {
        "type": type(error).__name__,
        "assertion": isinstance(error, AssertionError),
        "message": message[:4000],
        "frames": [
            (f.f_code.co_filename, n, f.f_code.co_name) for f, n in traceback.walk_tb(below)
        ],
        "stack": "".join(traceback.format_exception(type(error), error, below))[-8000:],
    }


def own_frames_removed(error: BaseException) -> Optional[TracebackType]:
    below = error.__traceback__
    while below and below.tb_frame.f_globals.get("__package__") == __package__:
        below = below.tb_next
    return below


def _report_first_failed_test(module: Any) -> None:
    """unittest.main() exits in the same way whatever failed."""

    def watch(name: str) -> None:
        original = getattr(module.TestResult, name)

        def watched(self: Any, *args: Any) -> Any:
            if args[-1] and not failed_tests:
                failed_tests.append(name)
                report(args[-1][1])
            return original(self, *args)

        setattr(module.TestResult, name, watched)

    for name in ("addError", "addFailure", "addSubTest"):
        watch(name)
