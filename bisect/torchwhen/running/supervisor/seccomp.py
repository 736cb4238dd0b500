"""Have the kernel pause chosen system calls of a process tree, and ask this process about each."""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import linux

_SECCOMP, _SET_FILTER = 317, 1
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_X86_64 = 0xC000003E
_NEWFSTATAT, _AT_EMPTY_PATH = 262, 0x1000
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _WAKE_ON_THE_SAME_CORE = 1
_REQUEST, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_OLDEST_LINUX = (5, 5)  # the first that can let a paused call go on


class Call(NamedTuple):
    number: int  # -1 for a call of a 32-bit program
    thread: int
    arguments: list[int]

    def memory(self, argument: int, size: int) -> bytes:
        """What an argument points at."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, self.arguments[argument])
        finally:
            os.close(descriptor)


def install(numbers: Iterable[int]) -> int:
    """Returns the descriptor to listen on. Raises OSError where the host cannot do it."""
    system = os.uname()
    version = tuple(int(part.partition("-")[0]) for part in system.release.split(".")[:2])
    if system.machine != "x86_64" or version < _OLDEST_LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux 5.5 on x86_64")
    steps = _filter(list(numbers))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    linux.give_up_new_privileges()
    try:
        return linux.call("syscall", _SECCOMP, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError:  # before Linux 5.19
        return linux.call("syscall", _SECCOMP, _SET_FILTER, _NEW_LISTENER, program)


def _filter(numbers: list[int]) -> list[tuple[int, int, int, int]]:
    """Each step is an operation, the steps to skip if true and if false, and a value."""
    count = len(numbers)
    return [
        (_LOAD, 0, 0, 4),  # the architecture
        (_JUMP_IF_EQUAL, 0, count + 5, _X86_64),
        (_LOAD, 0, 0, 0),  # the call's number
        # Some C libraries make this call for a file that is already open, which tells nothing new.
        (_JUMP_IF_EQUAL, 0, 2, _NEWFSTATAT),
        (_LOAD, 0, 0, 40),  # its flags
        (_JUMP_IF_BITS, count, count + 1, _AT_EMPTY_PATH),
        *((_JUMP_IF_EQUAL, count - at, 0, number) for at, number in enumerate(numbers)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]


def serve(
    listener: int, answer: Callable[[Call], int | None], interrupted: Callable[[], None]
) -> None:
    """Until all the processes have ended. `answer` gives an errno, or None to let the call go on.

    A signal can make a paused call fail with EINTR, which `stat` otherwise never does.
    """
    with contextlib.suppress(OSError):  # before Linux 6.6, it is only slower
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)
    expected = None
    while True:
        request = bytearray(_REQUEST.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, request)
            serial, thread, _, number, architecture, _, *arguments = _REQUEST.unpack(request)
            if expected not in (None, serial):  # the kernel numbers the calls one by one
                interrupted()
            expected = serial + 1
            error = answer(Call(number if architecture == _X86_64 else -1, thread, arguments))
            response = (0, _CONTINUE) if error is None else (-error, 0)
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(serial, 0, *response))
        except InterruptedError:
            continue
        except FileNotFoundError:  # the caller is no longer waiting
            ended = select.poll()
            ended.register(listener, select.POLLHUP)
            if ended.poll(0):
                return
            interrupted()
