"""Landlock: the kernel refuses this process, and all that it starts, writes outside some paths."""

import contextlib
import errno
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from . import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1
_COVERS_TRUNCATING = 3  # the version that came with Linux 6.2
_CHANGE_FILE = 1 << 1 | 1 << 14  # write and truncate
_CHANGE_ANYTHING = _CHANGE_FILE | sum(1 << bit for bit in range(4, 14))  # remove, make and move


def allow_writes_only_in(paths: Iterable[str]) -> None:
    """Raises OSError where the kernel cannot do it."""
    if linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) < _COVERS_TRUNCATING:
        raise OSError(errno.ENOSYS, "before Linux 6.2 it lets files be truncated")
    handled = struct.pack("=Q", _CHANGE_ANYTHING)
    ruleset = linux.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in paths:
        with contextlib.suppress(OSError):  # what cannot be opened stays read-only
            descriptor = os.open(path, os.O_PATH)
            rights = _CHANGE_ANYTHING if Path(path).is_dir() else _CHANGE_FILE
            rule = struct.pack("=Qi", rights, descriptor)
            try:
                linux.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            finally:
                os.close(descriptor)
    linux.give_up_new_privileges()
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def devices() -> list[str]:
    """/dev/null, terminals and GPUs. Disks are left out, and so is /dev/shm, which holds files."""
    found = (path for path in Path("/dev").iterdir() if not path.is_symlink())
    return [str(p) for p in found if p.name != "shm" and (p.is_char_device() or p.is_dir())]
