"""Fingerprints of all that a run learnt about files. They tell if its attempt is still good."""

import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from torchwhen.common.files import UNREPEATABLE, digest, fingerprint
from torchwhen.common.report_files import DATA
from torchwhen.model.attempt import Inputs

# No file has this fingerprint, so an attempt that is stored with it is never replayed.
NEVER_REPLAYED: Inputs = {"/": "only this once"}

_MODULE_ENDINGS = (".py", ".pyc", ".so", ".dist-info", ".egg-info")
_SHARED_MEMORY = ("/dev/shm/torch_", "/dev/shm/sem.", "/dev/shm/__KMP")  # new names in each run


def _presence(path: Path, _started_ns: int | None) -> str:
    return digest(stat.S_IFMT(path.lstat().st_mode), os.path.realpath(path), path.exists())


def _status(path: Path, started_ns: int | None) -> str:
    """A folder's size and time change with every neighbour, and no script goes by them."""
    if not path.is_file():
        return _presence(path, started_ns)
    info = path.stat()
    if started_ns and info.st_ctime_ns >= started_ns:
        return UNREPEATABLE
    return digest(os.path.realpath(path), info.st_size, info.st_mtime_ns, info.st_mode)


def _alias(path: Path, started_ns: int | None) -> str | None:
    """What is read under a folder's new name cannot be traced back."""
    return UNREPEATABLE if started_ns and path.is_dir() else fingerprint(path, started_ns)


def _packages(folder: Path, _started_ns: int | None) -> str:
    """Python lists a folder only to see what it can import from there."""

    def is_importable(entry: os.DirEntry[str]) -> bool:
        if entry.name.isidentifier() and entry.is_dir():
            return entry.name != "__pycache__" and not os.path.lexists(Path(entry, DATA))
        return entry.name.endswith(_MODULE_ENDINGS)

    return digest(sorted(entry.name for entry in os.scandir(folder) if is_importable(entry)))


# What of a path a run can have seen. supervisor/accesses.py says which of them each call shows.
_ASPECTS: dict[str, Callable[[Path, int | None], str | None]] = {
    "content": fingerprint,
    "presence": _presence,
    "status": _status,
    "alias": _alias,
    "packages": _packages,
}


def fingerprints(seen: Iterable[tuple[str, Path]], started_ns: int) -> Inputs:
    lasting = {(aspect, path) for aspect, path in seen if not str(path).startswith(_SHARED_MEMORY)}
    return {f"{a}:{path}": _fingerprint(a, path, started_ns) for a, path in sorted(lasting)}


def are_unchanged(inputs: Inputs) -> bool:
    for name, seen in inputs.items():
        aspect, _, path = name.partition(":")
        if aspect not in _ASPECTS or _fingerprint(aspect, Path(path), None) != seen:
            return False
    return True


def _fingerprint(aspect: str, path: Path, started_ns: int | None) -> str | None:
    try:
        return _ASPECTS[aspect](path, started_ns)
    except OSError, ValueError:
        return None
