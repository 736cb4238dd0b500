"""The user's own wheel or interpreter, as a release."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
lazy from importlib.metadata import distributions

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchwhen.common.errors import BadInput
from torchwhen.common.files import digest, survey, typed_path
from torchwhen.model.release import OLDEST_PYTHON, Build, Installation, Release, parse_python

_DESCRIBE = """
import json, os, platform, site, sys, torch
sites = site.getsitepackages() + [site.getusersitepackages()]
print("\\n" + json.dumps({
    "version": str(torch.__version__),
    "python": platform.python_version(),
    "executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "sites": [folder for folder in sys.path if folder in sites],
    "torch": os.path.dirname(os.path.realpath(torch.__file__)),
}))
"""


def release_at(typed: str, others: Sequence[Release]) -> Release:
    """It is named like 2.1.0+own, which sorts just after the release of that version."""
    path = typed_path(typed)
    build = _wheel(path, typed) if path.suffix == ".whl" else _installed(path, typed)
    if same := [other for other in others if other.path and other.builds == (build,)]:
        return same[0]
    twins = sum(bool(other.path) and other.builds[0].release == build.release for other in others)
    name = Version(f"{build.release}+own" + (f".{twins + 1}" if twins else ""))
    if not build.pythons:
        raise BadInput(f"{typed} is not for this platform, or not for Python 3.6 or later.")
    return Release(name, (build,), path=typed)


def _wheel(path: Path, typed: str) -> Build:
    try:
        with path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        package = parse_wheel_filename(path.name)[0]
    except OSError as error:
        raise BadInput(f"Cannot read {typed}: {error.strerror}.") from None
    except InvalidWheelFilename:
        raise BadInput(f"{typed} must keep its name, such as torch-2.1.0-cp311-....whl.") from None
    if package != "torch":
        raise BadInput(f"{typed} is a wheel of {package}, not of torch.")
    return Build("own", path.name, path.absolute().as_uri(), sha256)


def _installed(path: Path, typed: str) -> Build:
    # With no slash it is looked up on PATH. pathlib would drop a leading "./".
    command = str(path.absolute()) if "/" in typed else typed
    python = shutil.which(str(Path(command, "bin/python"))) or shutil.which(command)
    if not python:
        raise BadInput(f"{typed} is not a wheel, an interpreter or a virtual environment.")
    try:
        done = subprocess.run(
            [Path(python).absolute(), "-E", "-c", _DESCRIBE],
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BadInput(f"Cannot run {typed}: {error.strerror}.") from None
    try:
        found = json.loads(done.stdout.splitlines()[-1])
        version = Version(found["version"])
    except IndexError, TypeError, InvalidVersion, json.JSONDecodeError:
        why = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise BadInput(f"{typed} cannot import torch: {why}.") from None
    if parse_python(found["python"]) < OLDEST_PYTHON:
        raise BadInput(f"{typed} is Python {found['python']}; the oldest that works is 3.6.")
    sites = tuple(found["sites"])
    listed = [each for each in distributions(path=list(sites)) if "Name" in each.metadata]
    packages = {str(canonicalize_name(each.name)): each.version for each in listed[::-1]}
    packages.pop("torch", None)
    installation = Installation(
        found["executable"], found["python"], sites, found["torch"], tuple(sorted(packages.items()))
    )
    # A rebuild in place keeps the version, so the files themselves tell builds apart.
    state = digest(found, [survey(Path(folder)).seal for folder in (*sites, found["torch"])])
    name = f"torch-{version}-py3-none-any.whl"
    return Build("own", name, "", state, installed=installation)
