"""A project's folder: its files that are not ignored, and what its pyproject.toml says."""

import contextlib
import hashlib
import math
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchwhen.common import report_files
from torchwhen.common.errors import BadInput
from torchwhen.common.files import HASHED_BYTES, cache_root, digest, fingerprint
from torchwhen.common.text import read_file
from torchwhen.model.needs import Snapshot

MAX_FILES = 100_000
_BY_PRODUCTS = ("__pycache__", "*.egg-info", ".*_cache", ".hypothesis", ".tox", ".nox", ".coverage")
_MOST_BEHIND_A_LINK = 3000, 100_000_000  # files and bytes; more is a data set, and stays a link
_BLOCK = re.compile(f"(?s){report_files.START}.*{report_files.END}".encode())


def copy_snapshot(snapshot: Snapshot, target: Path, largest_bytes: float = math.inf) -> None:
    """A link within the project stays within the copy."""
    for file in snapshot.files:
        copy, real = target / file, Path(os.path.realpath(snapshot.folder / file))
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (snapshot.folder / file).is_symlink() and real.is_relative_to(snapshot.folder):
            copy.symlink_to(target / real.relative_to(snapshot.folder))
        elif os.access(real, os.R_OK) and real.is_file() and real.stat().st_size <= largest_bytes:
            shutil.copy2(real, copy)
        else:
            copy.symlink_to(real)


def take_snapshot(folder: Path) -> Snapshot:
    files = _unignored(folder)
    if len(files) > MAX_FILES:
        raise BadInput(
            f"{folder} has over {MAX_FILES} files that are not ignored. Run this in the project's"
            " own folder, or list its data in .gitignore."
        )
    seen = [(file, _content(folder / file), os.access(folder / file, os.X_OK)) for file in files]
    return Snapshot(folder, digest(seen), tuple(files))


def _content(path: Path) -> str | None:
    """`--readme` must not make the results that it shows stale."""
    with contextlib.suppress(OSError):
        if path.suffix.lower() == ".md" and path.stat().st_size <= HASHED_BYTES:
            return hashlib.sha256(_BLOCK.sub(b"", path.read_bytes())).hexdigest()
    return fingerprint(path)


def read_pyproject(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_file(path)) if path.is_file() else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{os.path.relpath(path)} is not valid TOML: {error}.") from None


def requires_python(folder: Path) -> str:
    try:
        return str(
            SpecifierSet(read_pyproject(folder).get("project", {}).get("requires-python", ""))
        )
    except InvalidSpecifier, TypeError, AttributeError:
        path = os.path.relpath(folder / "pyproject.toml")
        raise BadInput(f'{path}: requires-python should be a range, such as ">=3.9".') from None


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
    parents = {parent for file in listed for parent in file.parents}
    left_out = {parent / name for parent in parents for name in _not_source(folder / parent)}
    left_out.discard(Path())
    files = []
    for file in sorted(file for file in listed if left_out.isdisjoint((file, *file.parents))):
        if (folder / file).is_symlink():
            files += [file / inner for inner in _behind(folder / file, folder)] or [file]
        elif (folder / file).is_file():
            files.append(file)
        elif (folder / file / ".git").exists():  # a submodule
            files += [file / inner for inner in _unignored(folder / file)]
    return files


def _not_source(folder: Path) -> tuple[str, ...]:
    """What to leave out of a folder: all of an environment, or a report of ours."""

    def has(name: str) -> bool:
        return os.path.lexists(folder / name)

    if has("pyvenv.cfg") or has("conda-meta") or folder == cache_root():
        return (".",)
    return report_files.REPORT if has(report_files.DATA) and has(report_files.HTML) else ()


def _behind(link: Path, project: Path) -> list[Path]:
    """The files of a folder outside the project that a link brings into it."""
    real, files, total_bytes = Path(os.path.realpath(link)), [], 0
    if real.is_relative_to(project):
        return []
    for folder, subfolders, names in os.walk(real):
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", ".git"})
        for path in (Path(folder, name) for name in sorted([*names, *links])):
            files.append(path.relative_to(real))
            total_bytes += path.lstat().st_size
            if len(files) > _MOST_BEHIND_A_LINK[0] or total_bytes > _MOST_BEHIND_A_LINK[1]:
                return []
    return files


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=False)
    except FileNotFoundError:
        raise BadInput("Running in a project needs git, to tell which files are ignored.") from None
