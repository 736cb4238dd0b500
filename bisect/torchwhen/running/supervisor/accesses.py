"""Record every path that a run asks the kernel about, whichever program or language asks."""

import contextlib
import ctypes
import errno
import ipaddress
import os
import signal
import socket
import struct
import sys
import threading
from typing import Any

from . import linux, seccomp
from .guard import Guard

# For each call on x86_64, its paths: the argument with the folder that the path is relative to
# (None for the current one), the argument with the path, and what the call does there.
_PATHS: dict[int, tuple[tuple[int | None, int, str], ...]] = {
    2: ((None, 0, "open"),),
    257: ((0, 1, "open"),),  # openat
    437: ((0, 1, "open"),),  # openat2
    85: ((None, 0, "create"),),  # creat
    **dict.fromkeys((4, 6), ((None, 0, "stat"),)),  # stat, lstat
    **dict.fromkeys((262, 332), ((0, 1, "stat"),)),  # newfstatat, statx
    **dict.fromkeys((21, 80, 89), ((None, 0, "look"),)),  # access, chdir, readlink
    **dict.fromkeys((267, 269, 439), ((0, 1, "look"),)),  # readlinkat, faccessat, faccessat2
    59: ((None, 0, "read"),),  # execve
    322: ((0, 1, "read"),),  # execveat
    # truncate, chmod, chown, lchown, utime, setxattr, removexattr, utimes
    **dict.fromkeys((76, 90, 92, 94, 132, 188, 197, 235), ((None, 0, "change"),)),
    **dict.fromkeys((260, 268, 280, 452), ((0, 1, "change"),)),  # the same, ending in "at"
    **dict.fromkeys((83, 133), ((None, 0, "make"),)),  # mkdir, mknod
    **dict.fromkeys((258, 259), ((0, 1, "make"),)),  # mkdirat, mknodat
    **dict.fromkeys((84, 87), ((None, 0, "remove"),)),  # rmdir, unlink
    263: ((0, 1, "remove"),),  # unlinkat
    82: ((None, 0, "move"), (None, 1, "replace")),  # rename
    **dict.fromkeys((264, 316), ((0, 1, "move"), (2, 3, "replace"))),  # renameat, renameat2
    86: ((None, 0, "link"), (None, 1, "make")),
    265: ((0, 1, "link"), (2, 3, "make")),  # linkat
    88: ((None, 1, "symlink"),),
    266: ((1, 2, "symlink"),),  # symlinkat
}
_OPENAT2, _CONNECT, _BIND, _IO_URING_SETUP = 437, 42, 49, 425
_CURRENT_FOLDER, _LONGEST_PATH = -100, 4096
_MOST_SEEN = 200_000

# What of a path can have steered the run, by what the run did there; see running/inputs.py.
_DEPENDS_ON = {
    **dict.fromkeys(("read", "update", "remove"), "content"),
    **dict.fromkeys(("look", "create", "change", "make", "replace"), "presence"),
    **dict.fromkeys(("move", "link"), "alias"),
    "stat": "status",
}
_ONLY_READS = ("read", "look", "stat", "link")
IMPORT_MARK = "/././"  # ends the path of a folder that Python lists to find modules in it


class Accesses:
    def __init__(self, order: dict[str, Any], guard: Guard) -> None:
        self._guard = guard
        self._ignored = tuple(f"{folder}/" for folder in order["ignored"])
        self._seen: set[tuple[str, str]] = set()
        self._is_complete = self._was_interrupted = False
        self._connects_locally = self._binds = False
        self._ours, self._theirs = socket.socketpair()
        threading.Thread(target=self._listen, daemon=True).start()

    def watch_this_process(self) -> None:
        """For the child to call, just before it becomes the command."""
        with contextlib.suppress(OSError):
            listener = seccomp.install([*_PATHS, _CONNECT, _BIND, _IO_URING_SETUP])
            # Until the listener arrives, nobody answers, so nothing here may touch a file.
            # `socket.send_fds` would: it imports a module.
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener)
            self._theirs.sendmsg([b"."], [rights])
            os.close(listener)

    def result(self) -> dict[str, Any]:
        # A run that serves on a port is taken to be talking to itself, as torch.distributed does.
        asked_a_server = self._connects_locally and not self._binds
        is_known = self._is_complete and not asked_a_server
        seen = sorted(self._seen.copy()) if is_known else None
        return {"seen": seen, "interrupted": self._was_interrupted}

    def _listen(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _, (listener,), _, _ = socket.recv_fds(self._ours, 1, 1)
        self._is_complete = True
        seccomp.serve(listener, self._answer, self._note_interruption)

    def _note_interruption(self) -> None:
        self._was_interrupted = True

    def _answer(self, call: seccomp.Call) -> int | None:
        try:
            if call.number in (_CONNECT, _BIND):
                self._note_address(call)
            elif call.number not in _PATHS:  # it reaches files in a way that is not followed here
                self._is_complete = False
            for folder, argument, action in _PATHS.get(call.number, ()):
                if (error := self._note(call, folder, argument, action)) is not None:
                    return error
        except (OSError, OverflowError, ValueError) as error:
            # A caller that has gone, or that gave a bad descriptor or address, learns nothing.
            if getattr(error, "errno", None) not in (errno.ENOENT, errno.ESRCH, errno.EIO):
                self._is_complete = False
        return None

    def _note(self, call: seccomp.Call, folder: int | None, at: int, action: str) -> int | None:
        path = _text(call, at) if call.arguments[at] else ""
        if not path:
            return None
        if not path.startswith("/"):
            number = _CURRENT_FOLDER if folder is None else _signed(call.arguments[folder])
            link = "cwd" if number == _CURRENT_FOLDER else f"fd/{number}"
            path = os.path.join(os.readlink(f"/proc/{call.thread}/{link}"), path)
        if action == "open":
            action = _way_of_opening(call, at + 1)
        elif action == "symlink":
            action = "make"
            self._add("alias", os.path.join(os.path.dirname(path), _text(call, 0)))
        if path.endswith(IMPORT_MARK):
            self._add("packages", path.removesuffix(IMPORT_MARK))
        else:
            self._add(_DEPENDS_ON[action], path)
        return None if action in _ONLY_READS else self._guard.check(path, action)

    def _add(self, aspect: str, path: str) -> None:
        is_ignored = f"{path}/".startswith(self._ignored) and not path.startswith("/dev/shm/")
        if is_ignored and "/../" in path:
            is_ignored = linux.is_within(os.path.normpath(path), self._ignored)
        if len(self._seen) >= _MOST_SEEN:
            self._is_complete = False
        elif not is_ignored and "/__pycache__" not in path:
            self._seen.add((aspect, path))

    def _note_address(self, call: seccomp.Call) -> None:
        address = call.memory(1, 24)
        family = int.from_bytes(address[:2], sys.byteorder)
        if family not in (socket.AF_INET, socket.AF_INET6):
            return
        host = address[4:8] if family == socket.AF_INET else address[8:24]
        if call.number == _BIND:
            self._binds = True
        elif ipaddress.ip_address(host.removeprefix(bytes(10) + b"\xff\xff")).is_loopback:
            self._connects_locally = True
        else:  # what another machine would say next time cannot be known
            self._is_complete = False


def _text(call: seccomp.Call, argument: int) -> str:
    return os.fsdecode(call.memory(argument, _LONGEST_PATH).partition(b"\0")[0])


def _signed(descriptor: int) -> int:
    return ctypes.c_int(descriptor).value


def _way_of_opening(call: seccomp.Call, argument: int) -> str:
    flags = call.arguments[argument]
    if call.number == _OPENAT2:
        flags = int.from_bytes(call.memory(argument, 8), sys.byteorder)
    if flags & os.O_PATH:
        return "look"
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return "make"
    if flags & os.O_TRUNC or flags & os.O_TMPFILE == os.O_TMPFILE:
        return "create"
    return "update" if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else "read"
