"""Tell the host of exceptions, and keep a stack for a crash or a hang."""

import faulthandler
import functools
import os
import re
import signal
import traceback
from types import TracebackType
from typing import IO, Any, Callable, Dict, List, Optional

from . import attributes, events

_HERE = os.path.dirname(__file__) + "/"
# How a DataLoader, old or new, and torch.multiprocessing.spawn pass on a child's exception.
_RELAYED = re.compile(
    r"Caught \w+ in DataLoader worker|(KeyError:)?Traceback \(most recent call last\):\n"
    r"|\s*-- Process \d+ terminated with the following error"
)
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:  .*\n)+)([\w.<>]+):? ?")
_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')
observers: List[Callable[[BaseException], None]] = []  # probes, which hear of each failure


def catch_signals() -> None:
    faulthandler.enable(stacks())
    faulthandler.register(signal.SIGUSR2, stacks())  # the supervisor asks where a hang is


def stacks() -> IO[str]:
    """Each process has its own file, since several may crash at once."""
    return _stacks_of(os.getpid())


@functools.lru_cache()
def _stacks_of(pid: int) -> IO[str]:
    return open(os.path.join(events.FOLDER, "stacks.{}".format(pid)), "a")


def report(error: BaseException, event: str = "raised", **fields: object) -> None:
    events.emit(event, **describe(error), **fields)


def describe(error: BaseException) -> Dict[str, Any]:
    """An exception that was passed on from a child process is described as the child raised it."""
    for observer in observers:
        observer(error)
    below = own_frames_removed(error)
    kind, message = type(error).__name__, _message(error)
    assertion = isinstance(error, AssertionError)
    frames = [(f.f_code.co_filename, n, f.f_code.co_name) for f, n in traceback.walk_tb(below)]
    relayed = next((a for a in error.args[:1] if isinstance(a, str) and _RELAYED.match(a)), "")
    from_a_pool = type(error.__cause__).__name__.endswith("RemoteTraceback")
    text = relayed or (str(error.__cause__) if from_a_pool else "")
    for last in list(_TRACEBACK.finditer(text))[-1:]:
        frames += [(file, int(line), name) for file, line, name in _FRAME.findall(last[1])]
        if relayed:
            kind, message = last[2].rpartition(".")[2], text[last.end() :].strip()
            assertion = kind == "AssertionError"
    return {
        "type": kind,
        "assertion": assertion,
        "message": message[:4000],
        "frames": [frame for frame in frames if not frame[0].startswith(_HERE)],
        "stack": "".join(traceback.format_exception(type(error), error, below))[-8000:],
        "variables": list(os.environ) if kind == "TypeError" else [],  # their names alone
        "attribute": attributes.missing(message) if kind.endswith("AttributeError") else None,
    }


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def own_frames_removed(error: BaseException) -> Optional[TracebackType]:
    below = error.__traceback__
    while below and below.tb_frame.f_globals.get("__package__") == __package__:
        below = below.tb_next
    return below


def unwrapped(error: BaseException) -> BaseException:
    """pytest wraps what a test file or a conftest.py raises as it is imported."""
    wraps = type(error).__name__ in ("CollectError", "ConftestImportFailure")
    return (wraps and (error.__cause__ or error.__context__)) or error
