"""Refresh locks/ with conda-lock."""

import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import yaml

from torchwhen.envs.conda import CHANNEL_PLACEHOLDER
from torchwhen.errors import TorchwhenError
from torchwhen.releases import mirrors

# Every Python that a release of torch has needed, for hosts that cannot reach uv's downloads.
LOCKED_PYTHONS = ("3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13")
# A venv over the interpreter never sees them.
_UNUSED = ("pip", "setuptools", "wheel")


def write_lock(python: str, folder: Path) -> Path:
    if not find_spec("conda_lock"):
        raise TorchwhenError("Locking needs conda-lock: use `nox -s lock`, which installs it.")
    with tempfile.TemporaryDirectory() as work:
        wanted = {"channels": [mirrors.conda_forge()], "dependencies": [f"python={python}.*=*_cp*"]}
        Path(work, "environment.yml").write_text(yaml.safe_dump(wanted))
        solver = shutil.which("micromamba") or shutil.which("conda")
        command = [sys.executable, "-m", "conda_lock", "lock", "-p", "linux-64", "--without-cuda"]
        command += ["--conda", solver] if solver else ["--micromamba"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
        if done.returncode:
            raise TorchwhenError(f"conda-lock failed for Python {python}:\n{done.stderr[-1500:]}")
        packages = yaml.safe_load(Path(work, "conda-lock.yml").read_bytes())["package"]
    lines = [f"# python {python}, linux-64. Written by `nox -s lock`.", "@EXPLICIT"]
    for package in packages:
        if package["name"] not in _UNUSED:
            file = "/".join(package["url"].split("/")[-2:])
            lines.append(f"{CHANNEL_PLACEHOLDER}/{file}#sha256:{package['hash']['sha256']}")
    path = folder / f"python-{python}.lock"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path
