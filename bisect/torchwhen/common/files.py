"""The cache folder, and small files in it that appear whole or not at all."""

import hashlib
import json
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

HASHED_BYTES = 50_000_000
UNREPEATABLE = "changed during the run"


def cache_root() -> Path:
    moved = os.environ.get("TORCHWHEN_CACHE")
    return (
        Path(moved).expanduser() if moved else platformdirs.user_cache_path("torchwhen")
    ).resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]


def read_json(path: Path) -> Any:
    """None if the file is absent or damaged: whatever is kept this way can be worked out again."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
        return None


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
        json.dump(value, partial)
    Path(partial.name).replace(path)


@dataclass(frozen=True)
class Survey:
    seal: str  # any edit breaks it; Python may add bytecode freely
    shape: str  # of names and sizes alone, which a copy keeps
    disk_bytes: int


def survey(root: Path, *, count_bytecode: bool = False) -> Survey:
    seal, shape, disk_bytes = hashlib.sha256(), hashlib.sha256(), 0
    prefix, pending = len(str(root)), [str(root)]
    try:
        while pending:
            for entry in sorted(os.scandir(pending.pop()), key=lambda entry: entry.name):
                if entry.name == "__pycache__" and not count_bytecode:
                    continue
                info = entry.stat(follow_symlinks=False)
                disk_bytes += info.st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif "/__pycache__/" not in entry.path[prefix:]:
                    line = os.fsencode(f"{entry.path[prefix:]} {info.st_size}")
                    shape.update(line)
                    seal.update(b"%s %d\n" % (line, info.st_mtime))
    except FileNotFoundError:
        return Survey("", "", disk_bytes)
    return Survey(seal.hexdigest(), shape.hexdigest(), disk_bytes)


def fingerprint(path: Path, started_ns: int | None = None) -> str | None:
    """Of a file's content or a folder's names. One changed since `started_ns` matches nothing."""
    try:
        info = path.stat()
        if stat.S_ISDIR(info.st_mode):
            if started_ns and info.st_ctime_ns >= started_ns:
                return UNREPEATABLE
            return digest(sorted(entry.name for entry in path.iterdir()))
        if started_ns and (info.st_ctime_ns >= started_ns or not stat.S_ISREG(info.st_mode)):
            return UNREPEATABLE
        if info.st_size > HASHED_BYTES or not stat.S_ISREG(info.st_mode):
            return digest(info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError, ValueError:
        return None


def relative_name(typed: str) -> str:
    """A path that is fit to publish: from the current folder or from `~` where it can be."""
    path = Path(typed)
    if not path.is_absolute():
        return typed
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else typed


def typed_path(typed: str) -> Path:
    return Path(os.path.expanduser(typed))  # noqa: PTH111 - pathlib's raises for an unknown user
