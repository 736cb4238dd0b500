"""A run's own view of the user's folders: their files open, and its changes are thrown away.

The scratch folder repeats the user's absolute paths, with real folders and a link for each file,
so a large data set costs little and deleting removes only a link. The worker replaces a link
before Python writes to it. Native code is not seen, so what the script names is copied outright.
"""

import os
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from torchwhen.cases.project import copy_snapshot
from torchwhen.model.needs import Snapshot

_NAMED_FILE_BYTES = 500_000_000
_COPIED_BYTES = 100_000_000  # in all, for modules and the files in named folders
_CACHES = ("__pycache__", ".pytest_cache", ".hypothesis")  # they would carry over to the next run
_MOST_ENTRIES = 3000  # beyond this, a folder is linked whole


class Scratch:
    def __init__(self, root: Path, names: set[str]) -> None:
        """`names` are those that the script or its arguments may use for files and folders."""
        self.root = root
        self._names = names
        self._bytes_left, self._entries_left = _COPIED_BYTES, _MOST_ENTRIES
        self._pending: deque[tuple[Path, bool]] = deque()
        self._shown: set[Path] = set()
        self._copies_all = False

    def inside(self, real: Path) -> Path:
        return self.root / real.relative_to("/")

    def outside(self, seen: Path) -> Path:
        """The user's file that a path in the run stands for."""
        return "/" / seen.relative_to(self.root) if seen.is_relative_to(self.root) else seen

    def copy(self, project: Snapshot) -> None:
        """Any program may write to a command's files, so as few as possible are links."""
        self._copies_all = True
        copy_snapshot(project, self.inside(project.folder), _NAMED_FILE_BYTES)

    def show(self, folders: list[Path], surroundings: list[Path]) -> list[Path]:
        """Mirror `folders`, and what is named in `surroundings`. Returns the named files."""
        for folder in (*folders, *surroundings, Path.home()):
            self.inside(folder).mkdir(parents=True, exist_ok=True)
        named = [path for folder in folders for path in self._fill(folder, deep=True)]
        named += [path for folder in surroundings for path in self._fill(folder, deep=False)]
        while self._pending:
            folder, deep = self._pending.popleft()
            if not self.inside(folder).exists():
                if len(_listing(folder)) > self._entries_left or os.path.lexists(
                    folder / "pyvenv.cfg"
                ):
                    self.inside(folder).symlink_to(folder)
                    continue
                self.inside(folder).mkdir()
            named += self._fill(folder, deep=deep)
        return named

    def _fill(self, folder: Path, *, deep: bool) -> list[Path]:
        if folder in self._shown:
            return []
        self._shown.add(folder)
        named, at_home = [], folder == Path.home()
        for entry in _listing(folder):
            path, is_named = Path(entry.path), entry.name in self._names
            target, hidden = self.inside(path), entry.name.startswith(".")
            # The home's hidden files are the user's credentials and caches.
            if entry.name in _CACHES or (hidden and at_home and not is_named):
                continue
            self._entries_left -= deep
            if entry.is_dir(follow_symlinks=False) and folder != folder.parent:
                if is_named:
                    self._pending.appendleft((path, True))
                    continue
                if deep and not hidden:
                    self._pending.append((path, True))
                    continue
            if not os.path.lexists(target):
                named += [path] * (is_named and os.path.isfile(path))  # noqa: PTH113 - never raises
                if not self._copied(path, is_named, deep):
                    target.symlink_to(path)
        return named

    def _copied(self, path: Path, is_named: bool, deep: bool) -> bool:
        # A module is copied so that its __file__ does not resolve to the user's folder.
        wanted = self._copies_all or path.suffix == ".py" or path.parent.name in self._names
        if not (is_named or (deep and wanted)):
            return False
        with suppress(OSError):
            size = path.stat().st_size
            if path.is_file() and size <= (_NAMED_FILE_BYTES if is_named else self._bytes_left):
                self._bytes_left -= 0 if is_named else size
                shutil.copy2(path, self.inside(path))
                return True
        self.inside(path).unlink(missing_ok=True)
        return False


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []
