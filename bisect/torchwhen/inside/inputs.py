"""Tell the host which of the user's files the run read or wrote, so that an edit makes it stale."""

import builtins
import functools
import io
import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any, Set, Tuple

from .events import emit
from .imports import on_lookup

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/usr/include/")
_NOT_THE_USERS: Tuple[str, ...] = (*_SYSTEM, sys.base_prefix + "/lib/")
_WRITES = os.O_WRONLY | os.O_RDWR

_seen: Set[Tuple[str, str]] = set()


def install() -> None:
    global _NOT_THE_USERS
    _NOT_THE_USERS += tuple(os.environ["TORCHWHEN_OWN_FOLDERS"].split("\n"))
    on_lookup(_note_lookup)
    _watch_source_files()
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
    else:
        _watch_open()


def _is_users(path: str) -> bool:
    return not (path + "/").startswith(_NOT_THE_USERS) and "/__pycache__/" not in path


def _note(event: str, path: Any) -> None:
    try:
        absolute = os.path.abspath(os.fsdecode(path))
    except (TypeError, OSError):  # a descriptor, or the current folder is gone
        return
    if (event, absolute) not in _seen and _is_users(absolute):
        _seen.add((event, absolute))
        emit(event, path=absolute)


def _note_open(path: Any, flags: int) -> None:
    if not flags & (os.O_TRUNC | os.O_EXCL):
        _note("read", path)
    if flags & _WRITES:
        _note("wrote", path)


def _audit(event: str, args: Tuple[Any, ...]) -> None:
    if event == "open":
        _note_open(args[0], args[2])
    elif event in ("os.listdir", "os.scandir"):
        # The import system lists the script's folder; _note_lookup is more exact about that.
        caller = sys._getframe(1).f_code.co_filename
        if not caller.startswith("<frozen importlib"):
            _note("listed", args[0] or ".")


def _watch_open() -> None:
    """Python 3.6 and 3.7 have no audit hooks."""
    original = io.open

    def watched(file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        letters = set(str(mode))
        truncates = os.O_TRUNC if letters & set("wx") else 0
        _note_open(file, truncates | (os.O_RDWR if letters & set("wxa+") else 0))
        return original(file, mode, *args, **kwargs)

    # Like the original, a partial does not bind when it is stored on a class.
    builtins.open = io.open = functools.partial(watched)


def _watch_source_files() -> None:
    loader: Any = SourceFileLoader
    get_code, set_data = loader.get_code, loader.set_data

    def watched_get_code(self: Any, name: str) -> Any:
        _note("read", self.path)
        return get_code(self, name)

    def set_data_outside_the_users_folders(self: Any, *args: Any, **kwargs: Any) -> None:
        if not _is_users(self.path):
            set_data(self, *args, **kwargs)

    loader.get_code, loader.set_data = watched_get_code, set_data_outside_the_users_folders


def _note_lookup(name: str, asker: str) -> None:
    """A module that the user adds later changes the run too."""
    if not asker.startswith("<") and _is_users(asker):
        for folder in sys.path:
            _note("read", os.path.join(folder, name + ".py"))
            _note("read", os.path.join(folder, name, "__init__.py"))
