"""Refresh locks/ with conda-lock."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import yaml

from torchwhen.common.errors import BadInput, TorchwhenError
from torchwhen.common.files import digest
from torchwhen.envs.conda import CHANNEL_PLACEHOLDER, lock_path
from torchwhen.model.release import parse_python
from torchwhen.releases import mirrors

# Every Python that a release of torch has had wheels for, from the oldest that the worker runs on.
LOCKED_PYTHONS = ("3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
_PLATFORM = "linux-64"
# A venv over the interpreter never sees them.
_UNUSED = ("pip", "setuptools", "wheel")
_SIGNATURE = "solved by conda-lock. `nox -s lock` writes this file."


def write_lock(python: str, folder: Path) -> Path:
    for path in (lock_path(each, folder) for each in LOCKED_PYTHONS):
        if os.path.lexists(path) and not _is_ours(path):
            raise BadInput(f"{path} was not written by torchwhen. Move it, or give another --out.")
    lines = _solve(python)
    header = [
        f"# {_spec(python)}, {_SIGNATURE}",
        f"# platform: {_PLATFORM}",  # `conda-lock install` refuses a lock without this line
        seal(python, lines),
        "@EXPLICIT",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    path = lock_path(python, folder)
    path.write_text("\n".join([*header, *lines]) + "\n")
    return path


def _is_ours(path: Path) -> bool:
    return path.is_file() and _SIGNATURE in path.read_text(errors="replace").partition("\n")[0]


def _spec(python: str) -> str:
    """From 3.13, the build's name tells the usual interpreter from the free-threaded one."""
    build = "cpython" if parse_python(python) < (3, 13) else f"cp{python.replace('.', '')}"
    return f"python={python}.*=*_{build}"


def seal(python: str, lines: list[str]) -> str:
    """The line that shows that a lock was solved from this spec, and not edited since."""
    # conda-lock's own input_hash covers the channel's address, so it differs behind each mirror.
    return f"# seal: {digest(_spec(python), _PLATFORM, _UNUSED, lines)}"


def _solve(python: str) -> list[str]:
    if not find_spec("conda_lock"):
        raise TorchwhenError("Locking needs conda-lock: use `nox -s lock`, which installs it.")
    with tempfile.TemporaryDirectory() as work:
        wanted = {"channels": [mirrors.conda_forge()], "dependencies": [_spec(python)]}
        Path(work, "environment.yml").write_text(yaml.safe_dump(wanted))
        solver = shutil.which("micromamba") or shutil.which("conda")
        command = [sys.executable, "-m", "conda_lock", "lock", "-p", _PLATFORM, "--without-cuda"]
        command += ["--conda", solver] if solver else ["--micromamba"]
        # The explicit kind has the order in which to install, but only MD5; the other has SHA-256.
        command += ["--kind", "lock", "--kind", "explicit"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
        if done.returncode:
            raise TorchwhenError(f"conda-lock failed for Python {python}:\n{done.stderr[-1500:]}")
        packages = yaml.safe_load(Path(work, "conda-lock.yml").read_bytes())["package"]
        explicit = Path(work, f"conda-{_PLATFORM}.lock").read_text()
    return [
        f"{CHANNEL_PLACEHOLDER}/{'/'.join(p['url'].split('/')[-2:])}#sha256:{p['hash']['sha256']}"
        for p in sorted(packages, key=lambda package: explicit.index(package["hash"]["md5"]))
        if p["name"] not in _UNUSED
    ]
