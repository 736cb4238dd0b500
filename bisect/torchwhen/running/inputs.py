"""Fingerprints of the user's files, which tell whether a stored attempt is still good."""

import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from torchwhen.files import digest

Inputs = dict[str, str | None]  # by path; None for a file that was not there

_HASHED_BYTES = 50_000_000
_SYSTEM = {("proc",), ("sys",), ("dev",)}
_UNREPEATABLE = "changed during the run"


def named_files(folders: list[Path], literals: list[str]) -> list[Path]:
    """Where a script's literals point. Native code may open them, or it may test for them."""
    paths = (folder / os.path.expanduser(text) for folder in folders for text in literals)  # noqa: PTH111
    return [p for p in paths if p.parts[1:2] not in _SYSTEM and not os.path.isdir(p)]  # noqa: PTH112


def fingerprints(paths: Iterable[Path], started_ns: int) -> Inputs:
    return {str(path): _fingerprint(path, started_ns) for path in paths}


def are_unchanged(inputs: Inputs) -> bool:
    return all(_fingerprint(Path(path), None) == seen for path, seen in inputs.items())


def _fingerprint(path: Path, started_ns: int | None) -> str | None:
    try:
        info = path.stat()
        if stat.S_ISDIR(info.st_mode):
            return digest(sorted(entry.name for entry in path.iterdir()))
        if started_ns and (info.st_ctime_ns >= started_ns or not stat.S_ISREG(info.st_mode)):
            return _UNREPEATABLE
        if info.st_size > _HASHED_BYTES or not stat.S_ISREG(info.st_mode):
            return digest(info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except (OSError, ValueError):
        return None
