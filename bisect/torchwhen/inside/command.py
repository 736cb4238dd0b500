"""Run a command in place of a script, and watch each Python process that it starts."""

import atexit
import contextlib
import faulthandler
import os
import signal
import time
from typing import Any, Dict, List, Set

from . import children, events
from .clock import Clock
from .events import emit


def install() -> None:
    job = events.job()
    children.install()
    clock = Clock(job)
    if job["measured"]:
        atexit.register(lambda: emit("exiting", **clock.sample()))


def run(job: Dict[str, Any]) -> None:
    """Ends this process as the command ended."""
    import subprocess

    emit("started", folders=events.own_folders())
    started = time.monotonic()
    try:
        child = subprocess.Popen(job["command"])
    except OSError as error:
        advice = "; --with adds a package" if isinstance(error, FileNotFoundError) else ""
        reason = "{} cannot be started: {}{}".format(job["command"][0], error.strerror, advice)
        emit("cannot-run", reason=reason)
        os._exit(1)
    faulthandler.disable()
    faulthandler.unregister(signal.SIGUSR2)
    signal.signal(signal.SIGUSR2, lambda *_: os.kill(child.pid, signal.SIGUSR2))
    status = child.wait()
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    if job["measured"]:
        seconds = time.monotonic() - started
        seen = events.read(os.path.join(events.FOLDER, "events"))
        importers = {event["pid"] for event in seen if event["event"] == "imported"}
        peaks = [e.get("peak_bytes") or 0 for e in seen if e["pid"] in importers]
        emit("measured", seconds=seconds - _importing(seen), peak_bytes=max(peaks, default=0))
    os._exit(status)


def _importing(seen: List[Dict[str, Any]]) -> float:
    """The time during which any process was importing torch."""
    total, since = 0.0, 0.0
    busy: Set[int] = set()
    for event in seen:
        if event["event"] == "importing":
            since = since if busy else event["at"]
            busy.add(event["pid"])
        elif event["event"] == "imported":
            busy.discard(event["pid"])
            total += 0.0 if busy else event["at"] - since
    return total
