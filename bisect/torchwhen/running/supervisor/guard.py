"""Judge each write that a run attempts, so that a refused one can be reported with its path.

Landlock does not cover a file's mode or times, and a copy covers no absolute path. So outside an
overlay, a write to anything but the run's own paths is refused here as well.
"""

import contextlib
import errno
import os
import shutil
from typing import Any

from .linux import is_within

_FOLLOWS_LINKS = ("create", "update", "change")
_NEEDS_THE_PATH = ("change", "remove", "move")


class Guard:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._lent: dict[str, str] = {}
        self.refused: dict[str, None] = {}  # in the order in which it tried them
        self.changed: dict[str, None] = {}  # of the paths that it may really change

    def check(self, path: str, action: str) -> int | None:
        """An errno for the caller, or None to leave the write to the kernel."""
        order = self._order
        if _is_device(path):
            return None
        folder, name = os.path.split(path.rstrip("/"))
        real = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        if action in _FOLLOWS_LINKS:
            self._replace_a_mirrors_link(real, keep_content=action != "create")
            real = os.path.realpath(real)
        if is_within(real, order["own"]) or _is_device(real):
            return None
        if is_within(real, order["writable"]) and not is_within(real, [order["cache"]]):
            self.changed[real] = None
            return None
        if order["kind"] == "overlay" or _fails_anyway(real, action):
            return None
        if real in self._lent and action == "remove":
            os.unlink(self._lent[real])
            return 0
        if os.path.dirname(real) == "/tmp" and action in ("create", "update") and self._lend(real):
            return None
        if "/__pycache__" not in real:
            self.refused[real] = None
        return errno.EROFS

    def clean_up(self) -> None:
        for link, target in self._lent.copy().items():
            with contextlib.suppress(OSError):
                if os.readlink(link) == target:
                    os.unlink(link)

    def _replace_a_mirrors_link(self, path: str, *, keep_content: bool) -> None:
        """A file that was too large to copy beforehand is copied when the run writes to it."""
        real = path.removeprefix(self._order["mirror"])
        is_a_link = real != path and os.path.islink(path) and os.readlink(path) == real
        if is_a_link and os.path.isfile(real) and not is_within(real, self._order["writable"]):
            os.unlink(path)
            if keep_content:
                shutil.copy2(real, path)

    def _lend(self, path: str) -> bool:
        """Scripts often save to /tmp by name. A new name there becomes a link to the run's own."""
        target = os.path.join(self._order["tmp"], os.path.basename(path))
        try:
            os.symlink(target, path)
        except OSError:
            return False
        self._lent[path] = target
        return True


def _is_device(path: str) -> bool:
    return is_within(path, ("/proc", "/dev")) and not path.startswith("/dev/shm/")


def _fails_anyway(path: str, action: str) -> bool:
    """Scripts count on the usual error for a folder that is there, or a file that is not."""
    if not os.path.isdir(os.path.dirname(path)):
        return True
    if os.path.lexists(path):
        return action == "make"
    return action in _NEEDS_THE_PATH
