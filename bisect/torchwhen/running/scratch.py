"""A run's own view of the user's folders: their files open, and its writes are thrown away.

The scratch folder repeats the user's absolute paths. Files are copied if they are small or the
script names them, and linked otherwise, so a large data set costs nothing.
"""

import os
import shutil
from pathlib import Path

_SMALL_BYTES = 100_000
_SMALL_COPIES = 200
_NAMED_BYTES = 500_000_000
_MOST_ENTRIES = 2000


class Scratch:
    def __init__(self, root: Path, mentions: str) -> None:
        """`mentions` is the text in which the run may name files: its script and arguments."""
        self.root = root
        self._mentions = mentions
        self._small_copies_left = _SMALL_COPIES

    def inside(self, real: Path) -> Path:
        return self.root / real.relative_to("/")

    def outside(self, seen: Path) -> Path:
        """The user's file that a path in the run stands for."""
        return "/" / seen.relative_to(self.root) if seen.is_relative_to(self.root) else seen

    def show(self, folders: list[Path], home: Path) -> list[Path]:
        """Mirror `folders`, and return the files in them that the run names."""
        above = [parent for folder in folders for parent in folder.parents]
        climbs = any(word in self._mentions for word in ("..", "parent", "dirname", "pardir"))
        for folder in (*folders, home):
            self.inside(folder).mkdir(parents=True, exist_ok=True)
        named = [path for folder in dict.fromkeys(folders) for path in self._mirror(folder)]
        for folder in dict.fromkeys(above if climbs else ()):
            named += self._link(folder)
        if folders and ("~" in self._mentions or "home" in self._mentions.lower()):
            named += self._link(home)
        return named

    def _mirror(self, folder: Path) -> list[Path]:
        named = []
        for entry in self._entries(folder):
            path, target = Path(entry.path), self.inside(Path(entry.path))
            is_named = entry.name in self._mentions
            try:
                if not entry.is_dir():
                    named += [path] * is_named
                    if entry.is_file() and self._worth_copying(entry.stat().st_size, is_named):
                        shutil.copy2(path, target)
                        continue
                elif is_named and not entry.is_symlink() and _is_small_folder(path):
                    target.mkdir()
                    named += self._mirror(path)
                    continue
            except PermissionError:
                target.unlink(missing_ok=True)
            target.symlink_to(path)
        return named

    def _link(self, folder: Path) -> list[Path]:
        """For folders around the user's: no more than lets relative paths work."""
        paths = [Path(entry.path) for entry in self._entries(folder)]
        for path in paths:
            self.inside(path).symlink_to(path)
        return [path for path in paths if path.name in self._mentions and path.is_file()]

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return []
        return [
            entry
            for entry in entries
            if (not entry.name.startswith(".") or entry.name in self._mentions)
            and entry.name != "__pycache__"
            and not os.path.lexists(self.inside(Path(entry.path)))
        ]

    def _worth_copying(self, size: int, is_named: bool) -> bool:
        if is_named:
            return size <= _NAMED_BYTES
        self._small_copies_left -= size <= _SMALL_BYTES
        return size <= _SMALL_BYTES and self._small_copies_left >= 0


def _is_small_folder(folder: Path) -> bool:
    return len(os.listdir(folder)) <= _MOST_ENTRIES  # noqa: PTH208 - names alone are cheaper
