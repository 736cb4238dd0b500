"""A run's own copy of the user's folders, for hosts that allow no overlay.

It repeats their absolute paths under one root, so that `..` never leads out of it. Where the kernel
refuses writes to the real files, whatever is too large to copy is a link. Elsewhere nothing is.
"""

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root
from torchwhen.common.text import size

_WORTH_COPYING = 3000, 100_000_000  # entries and bytes, where a link would do for reading
_MOST_COPIED = 100_000, 2_000_000_000
_CACHES = ("__pycache__", ".pytest_cache", ".hypothesis")
# They hold credentials and sockets, or a container's image has its own.
_SYSTEM = ("/tmp", "/var/tmp", "/run", "/etc", "/usr/bin", "/usr/lib", "/proc", "/sys", "/dev")


def is_too_wide_for_a_container(folder: Path) -> bool:
    private = (Path(path).resolve() for path in (Path.home(), tempfile.gettempdir(), *_SYSTEM))
    real = folder.resolve()
    return real == cache_root() or any(path.is_relative_to(real) for path in private)


class Mirror:
    def __init__(self, root: Path, writable: Iterable[Path], *, may_link: bool) -> None:
        self.root, self._writable, self._may_link = root, set(writable), may_link
        self._entries_left, self._bytes_left = _WORTH_COPYING if may_link else _MOST_COPIED
        self._pending: deque[Path] = deque()
        self._follows_links = True

    def inside(self, real: Path) -> Path:
        return self.root / real.relative_to("/")

    def outside(self, seen: Path) -> Path:
        """The user's file that a path in the run stands for."""
        return "/" / seen.relative_to(self.root) if seen.is_relative_to(self.root) else seen

    def show(self, folders: list[Path], named: Iterable[Path]) -> None:
        """`named` are paths that the script may read, which without links have to be copied."""
        for folder in (*folders, Path.home()):
            self.inside(folder).mkdir(parents=True, exist_ok=True)
        self._pending += [*self._writable, *folders, *(() if self._may_link else named)]
        self._copy_pending()
        if self._may_link:
            for folder in {up for each in folders for up in each.parents} | {Path.home()}:
                for path in _entries(folder):
                    with suppress(OSError):
                        self.inside(path).symlink_to(path)

    def show_to_a_container(self, folders: list[Path]) -> None:
        """Of a folder that is too wide to mount, it gets the visible files directly in it."""
        self._follows_links = False
        self._pending += self._writable
        for folder in (*folders, Path.home()):
            self.inside(folder).mkdir(parents=True, exist_ok=True)
        for folder in folders:
            if is_too_wide_for_a_container(folder):
                self._pending += filter(_is_a_visible_file, _entries(folder))
            else:
                self._pending.append(folder)
        self._copy_pending()

    def _copy_pending(self) -> None:
        """Breadth first, so that a data set deep down cannot crowd out what is near the script."""
        done: set[Path] = set()
        while self._pending:
            path = self._pending.popleft()
            if path not in done and path != cache_root() and path.name not in _CACHES:
                done.add(path)
                with suppress(OSError):  # what cannot be read is not there for the script either
                    self._copy(path)

    def _copy(self, path: Path) -> None:
        copy = self.inside(path)
        if Path(os.path.realpath(copy.parent)) != copy.parent:
            return  # a link already shows it, and a copy through that link would be a write
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path in self._writable:
            shutil.rmtree(copy, ignore_errors=True)  # at most the empty way to the script's folder
            copy.symlink_to(path)
        elif path.is_symlink():
            target = Path(os.path.realpath(path))
            is_a_device = target.is_char_device()
            copy.symlink_to(target if is_a_device else self.inside(target))
            if self._follows_links and not is_a_device:
                self._pending.append(target)
        elif path.is_dir():
            self._copy_folder(path, copy)
        elif path.is_file() and not os.path.lexists(copy):
            if self._has_room(path, 0, path.stat().st_size):
                shutil.copy2(path, copy)
            else:
                copy.symlink_to(path)

    def _copy_folder(self, path: Path, copy: Path) -> None:
        entries = _entries(path)
        is_a_tools = path.name == ".git" or path / "pyvenv.cfg" in entries
        if copy.exists() or (not is_a_tools and self._has_room(path, len(entries), 0)):
            copy.mkdir(exist_ok=True)
            self._pending += entries
        elif self._may_link:
            copy.symlink_to(path)

    def _has_room(self, path: Path, entries: int, size_bytes: int) -> bool:
        if entries <= self._entries_left and size_bytes <= self._bytes_left:
            self._entries_left -= entries
            self._bytes_left -= size_bytes
            return True
        if self._may_link:
            return False
        raise Unavailable(
            "this host has no overlay mounts or Landlock to protect your files, and with"
            f" {path.name} the script's folder is too large to copy (over {_MOST_COPIED[0]} files"
            f" or {size(_MOST_COPIED[1])}); run it from a smaller folder"
        )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_a_visible_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and not path.name.startswith(".")
