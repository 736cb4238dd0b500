"""Run one command under limits, and leave nothing of it alive.

As a separate process it can adopt the command's orphans, and it still cleans up when the host
is killed: its standard input then closes. It reads an order from the file that it is given, and
prints how the run ended.
"""

import contextlib
import fcntl
import json
import math
import os
import re
import resource
import selectors
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path
from typing import IO, Any

import psutil

from . import landlock, linux, overlay
from .accesses import Accesses
from .guard import Guard

STACK_BYTES = 8 << 20
_IMPORT_SECONDS = 300  # allowed for `import torch`, on top of the script's own time
_LOOK_SECONDS = 0.05
_ACCOUNT_AFTER = {
    b"importing": "import",
    b"imported": "timeout",
    b"waiting": "waiting",
    b"resumed": "timeout",
}
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


class Output:
    """The start and the end of a stream, whatever its length."""

    def __init__(self, kept_bytes: int, transcript: str | None) -> None:
        self._half = kept_bytes // 2
        self._head, self._tail, self._total = b"", bytearray(), 0
        self._transcript = Path(transcript).open("ab", buffering=0) if transcript else None  # noqa: SIM115

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:][-self._half :]
        del self._tail[: -self._half]
        if self._transcript:
            self._transcript.write(data)

    def result(self) -> tuple[str, bool]:
        left_out = self._total - len(self._head) - len(self._tail)
        gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace"), not left_out


class Clock:
    """The script's own time, without `import torch` or waiting for its turn."""

    def __init__(self, events: Path, timeout: float) -> None:
        self._events = events.open("rb")
        self._limits = {"timeout": timeout, "import": _IMPORT_SECONDS, "waiting": math.inf}
        self._spent = dict.fromkeys(self._limits, 0.0)
        self._account, self._last = "timeout", time.monotonic()

    def overrun(self) -> str | None:
        for event in re.findall(rb'"event": "(\w+)"', self._events.read()):
            if event == b"test":  # each test of a suite has the whole limit
                self._spent["timeout"] = 0.0
            self._account = _ACCOUNT_AFTER.get(event, self._account)
        # A long gap means that the machine slept or we were stopped.
        elapsed, self._last = min(time.monotonic() - self._last, 1.0), time.monotonic()
        self._spent[self._account] += elapsed
        return self._account if self._spent[self._account] > self._limits[self._account] else None


def main(order_file: str) -> None:
    order = json.loads(Path(order_file).read_bytes())
    guard = Guard(order["protection"])
    accesses = Accesses(order, guard)
    try:
        ended = _supervise(order, accesses)
    finally:
        guard.clean_up()
        overlay.make_removable(Path(order["protection"]["layer"]))
    writes = {"refused": list(guard.refused), "changed": list(guard.changed)}
    print(json.dumps(ended | {"files": accesses.result() | writes}))


def _supervise(order: dict[str, Any], accesses: Accesses) -> dict[str, Any]:
    linux.prctl(_SET_CHILD_SUBREAPER, 1)
    if order["cores"]:  # a container does not inherit torchwhen's
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, order["cores"])
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    complaints, complain = os.pipe()

    streams = order.get("streams") or [subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE]

    def prepare() -> None:
        if os.isatty(0):  # `shell` made it for this session
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        try:
            _confine(order["protection"])
        except OSError as error:
            os.write(complain, str(error.strerror).encode(errors="replace"))
            os._exit(1)
        os.chdir(order["folder"])
        _set_limits()
        if order["watched"]:
            accesses.watch_this_process()

    child = subprocess.Popen(
        order["command"],
        env=json.loads(sys.stdin.readline()),  # passed variables may be secrets: not on disk
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        start_new_session=True,
        preexec_fn=prepare,
    )
    os.close(complain)
    if complaint := os.read(complaints, 1000):
        child.wait()
        return {"cannot_confine": complaint.decode(errors="replace")}
    kept = [Output(order["kept_bytes"], transcript) for transcript in order["transcripts"]]
    pipes = zip((child.stdout, child.stderr), kept, strict=True)
    outputs = {_descriptor(pipe): output for pipe, output in pipes if pipe}
    try:
        stopped = _watch(child, outputs, woken, order)
        if stopped and child.poll() is None:
            child.send_signal(signal.SIGUSR2)  # the worker writes its stack
            time.sleep(0.1)
    finally:
        child.kill()
        child.wait()
        _kill_descendants()
    for pipe, output in outputs.items():
        with contextlib.suppress(BlockingIOError):
            while data := os.read(pipe, 1 << 20):
                output.add(data)
    # A spike between two looks still shows in the kernel's own record.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    if not stopped and peak > order["memory"]:
        stopped = "memory"
    (stdout, whole), (stderr, _) = (output.result() for output in kept)
    ended = {"status": child.returncode, "stopped": stopped, "peak_bytes": peak}
    return ended | {"stdout": stdout, "stderr": stderr, "stdout_is_whole": whole}


def _watch(
    child: "subprocess.Popen[bytes]", outputs: dict[int, Output], woken: int, order: dict[str, Any]
) -> str | None:
    """Wait for the command to end, or return the limit that it reached."""
    clock, next_look = Clock(Path(order["events"]), order["timeout"]), 0.0
    ready = selectors.SelectSelector()
    for descriptor in (*outputs, woken, sys.stdin.fileno()):
        ready.register(descriptor, selectors.EVENT_READ)
    while child.poll() is None:
        for key, _ in ready.select(_LOOK_SECONDS):
            data = os.read(key.fd, 1 << 20)
            if key.fd == sys.stdin.fileno():
                sys.exit(1)
            if not data:
                ready.unregister(key.fd)
            elif key.fd in outputs:
                outputs[key.fd].add(data)
        if (started := time.monotonic()) >= next_look:
            if limit := clock.overrun() or ("memory" if _uses_over(order["memory"]) else None):
                return limit
            # Looking must not disturb a timing, even on a machine with thousands of processes.
            next_look = started + min(0.5, max(_LOOK_SECONDS, 40 * (time.monotonic() - started)))
    return None


def _uses_over(limit_bytes: int) -> bool:
    resident = proportional = 0
    tree = psutil.Process().children(recursive=True)
    for process in tree:
        with contextlib.suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident <= limit_bytes or len(tree) == 1:
        return resident > limit_bytes
    # Forked workers share most of their pages. This measure counts those once, but is slow.
    for process in tree:
        with contextlib.suppress(psutil.Error):
            proportional += process.memory_full_info().pss
    return proportional > limit_bytes


def _kill_descendants() -> None:
    while True:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.002)


def _confine(protection: dict[str, Any]) -> None:
    if protection["kind"] == "overlay":
        overlay.enter(protection)
    elif protection["kind"] == "landlock":
        paths = ["/proc", *landlock.devices(), *protection["own"], *protection["writable"]]
        landlock.allow_writes_only_in(paths)


def _set_limits() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_STACK)
    stack = STACK_BYTES if most == resource.RLIM_INFINITY else min(most, STACK_BYTES)
    resource.setrlimit(resource.RLIMIT_STACK, (stack, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for inherited in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):  # `&` and nohup ignore these
        signal.signal(inherited, signal.SIG_DFL)
    linux.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # the kernel's first choice


def _descriptor(pipe: IO[bytes]) -> int:
    os.set_blocking(pipe.fileno(), False)
    return pipe.fileno()
