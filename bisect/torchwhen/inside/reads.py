"""Tell the host which of the user's files the run read or wrote; keep writes off linked ones."""

import builtins
import functools
import io
import os
import sys
from importlib.machinery import SourceFileLoader, all_suffixes
from typing import Any, Optional, Sequence, Set, Tuple

from .events import emit
from .imports import after_import, on_lookup

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/usr/include/")
_NOT_THE_USERS: Tuple[str, ...] = (*_SYSTEM, sys.base_prefix + "/lib/")
_SCRATCH = os.environ.get("TORCHWHEN_SCRATCH", "")
_WRITES = os.O_WRONLY | os.O_RDWR

_seen: Set[Tuple[str, str]] = set()


def install() -> None:
    global _NOT_THE_USERS
    _NOT_THE_USERS += tuple(os.environ["TORCHWHEN_OWN_FOLDERS"].split("\n"))
    on_lookup(_note_lookup)
    after_import("torch.serialization", _watch_save)
    _watch_source_files()
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
    else:
        _watch_open()


def _is_users(path: str) -> bool:
    return not (path + "/").startswith(_NOT_THE_USERS) and "/__pycache__/" not in path


def _absolute(path: Any) -> Optional[str]:
    try:
        return os.path.abspath(os.fsdecode(path))
    except (TypeError, OSError):  # a descriptor, or the current folder is gone
        return None


def _note(event: str, path: Any) -> None:
    absolute = _absolute(path)
    if absolute and (event, absolute) not in _seen and _is_users(absolute):
        _seen.add((event, absolute))
        emit(event, path=absolute)


def _note_open(path: Any, flags: int) -> None:
    if not flags & (os.O_TRUNC | os.O_EXCL):
        _note("read", path)
    if flags & _WRITES:
        _unshare(_absolute(path), keep_content=not flags & os.O_TRUNC)
        _note("wrote", path)


def _unshare(link: Optional[str], keep_content: bool) -> None:
    """Put a file of the run's own in place of a link to the user's."""
    if not (link and os.path.islink(link) and os.path.isfile(link)):
        return
    real, folder = os.path.realpath(link), os.path.realpath(os.path.dirname(link)) + "/"
    if folder.startswith(_SCRATCH) and not real.startswith(_SCRATCH):
        os.unlink(link)
        if keep_content:
            import shutil

            shutil.copyfile(real, link)


def _audit(event: str, args: Tuple[Any, ...]) -> None:
    if event == "open":
        _note_open(args[0], args[2])
    elif event == "os.truncate":
        _note_open(args[0], os.O_RDWR)
    elif event in ("os.remove", "os.rmdir", "os.rename", "shutil.rmtree"):
        _note("wrote", args[0])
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


def _watch_save(serialization: Any) -> None:
    """From 1.6, torch.save opens its file in native code."""
    writer = getattr(serialization, "_open_zipfile_writer_file", None)
    if writer:
        original = writer.__init__

        def watched(self: Any, name: Any) -> None:
            _note_open(str(name), os.O_WRONLY | os.O_TRUNC)
            original(self, name)

        writer.__init__ = watched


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


def _note_lookup(name: str, package_path: Optional[Sequence[str]], asker: str) -> None:
    """Every file that could be the module: one that the user adds later changes the run too."""
    if package_path is None and (asker.startswith("<") or not _is_users(asker)):
        return
    for folder in filter(_is_users, map(str, sys.path if package_path is None else package_path)):
        for ending in ("", "/__init__.py", *all_suffixes()):
            _note("read", os.path.join(folder, name.rpartition(".")[2] + ending))
