"""The system calls that Python's standard library lacks."""

import ctypes
import os
from typing import Any

_LIBC = ctypes.CDLL(None, use_errno=True)
_SET_NO_NEW_PRIVILEGES = 38


def call(function: str, *arguments: Any) -> int:
    """Call the C library, and raise OSError if it fails."""
    converted = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result = getattr(_LIBC, function)(*(_encoded(each) for each in converted))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def give_up_new_privileges() -> None:
    """Landlock and seccomp both require this."""
    prctl(_SET_NO_NEW_PRIVILEGES, 1)


def is_within(path: str, folders: "list[str] | tuple[str, ...]") -> bool:
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


def _encoded(argument: Any) -> Any:
    return os.fsencode(argument) if isinstance(argument, str | os.PathLike) else argument
