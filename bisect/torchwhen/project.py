"""A project's folder: its files that are not ignored, and what its pyproject.toml says."""

import os
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchwhen.errors import BadInput
from torchwhen.files import cache_root, digest, fingerprint
from torchwhen.text import read_file

MAX_FILES = 100_000
_BY_PRODUCTS = ("__pycache__", "*.egg-info", ".*_cache", ".hypothesis", ".tox", ".nox", ".coverage")
# A folder that holds all of one of these is an environment, or a report of ours.
_NOT_SOURCE = (("pyvenv.cfg",), ("conda-meta",), ("matrix.json", "matrix.html"))


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    fingerprint: str
    files: tuple[Path, ...] = field(repr=False, compare=False)  # relative to the folder


def take_snapshot(folder: Path) -> Snapshot:
    files = _unignored(folder)
    if len(files) > MAX_FILES:
        raise BadInput(
            f"{folder} has over {MAX_FILES} files that are not ignored. Run this in the project's"
            " own folder, or list its data in .gitignore."
        )
    seen = [(file, fingerprint(folder / file), os.access(folder / file, os.X_OK)) for file in files]
    return Snapshot(folder, digest(seen), tuple(files))


def read_pyproject(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_file(path)) if path.is_file() else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{os.path.relpath(path)} is not valid TOML: {error}.") from None


def _unignored(folder: Path) -> list[Path]:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing += [f"--exclude={pattern}" for pattern in _BY_PRODUCTS]
    if _git(folder, "check-ignore", "--quiet", ".").returncode == 1:
        done = _git(folder, *listing)
    else:  # no repository has this folder, so an empty one reads its .gitignore files
        with tempfile.TemporaryDirectory() as empty:
            _git(folder, "init", "--bare", "--template=", empty)
            done = _git(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    if done.returncode:
        raise BadInput(f"git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}")
    listed = {Path(os.fsdecode(name)) for name in done.stdout.split(b"\0") if name}
    parents = {parent for file in listed for parent in file.parents[:-1]}
    left_out = {parent for parent in parents if _is_not_source(folder / parent)}
    files = []
    for file in sorted(file for file in listed if left_out.isdisjoint(file.parents)):
        if (folder / file).is_symlink() or (folder / file).is_file():
            files.append(file)
        elif (folder / file / ".git").exists():  # a submodule
            files += [file / inner for inner in _unignored(folder / file)]
    return files


def _is_not_source(folder: Path) -> bool:
    marked = (all(os.path.lexists(folder / name) for name in names) for names in _NOT_SOURCE)
    return any(marked) or folder == cache_root()


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=False)
    except FileNotFoundError:
        raise BadInput("Running in a project needs git, to tell which files are ignored.") from None
