"""An interpreter of a given version: one that is installed, else conda-forge's, else uv's."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import read_json, write_json
from torchwhen.envs import conda
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.uv import Uv
from torchwhen.model.release import Python, python_name
from torchwhen.progress import Progress

# Builds from source often lack these modules, and torch needs them.
_PROBE = "import bz2, ctypes, lzma, sqlite3, zlib, platform; print(platform.python_version())"
# Only names that start so are written or replaced: a plain pythons/3.7 may be the user's own.
# Older caches have such plain names, which are still read.
_OURS = "torchwhen-python-"


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: str


class Pythons:
    def __init__(self, root: Path, cache: LayerCache, uv: Uv, progress: Progress) -> None:
        self._folder = root / "pythons"
        self._cache = cache
        self._uv = uv
        self._progress = progress

    def get(self, python: Python, *, portable: bool = False) -> Interpreter:
        """A `portable` one is never the system's: its own folder is all that a container needs."""
        name = python_name(python)
        note_name = f"{name}-portable.json" if portable else f"{name}.json"
        note, earlier_note = self._folder / f"{_OURS}{note_name}", self._folder / note_name
        if known := self._remembered(note) or self._remembered(earlier_note):
            return known
        with self._cache.exclusively(f"python-{name}"):
            if known := self._remembered(note):
                return known
            with self._cache.work_folder() as work:
                installed = None if portable else self._installed(name, work)
                found = installed or self._install(python, work)
            ours = found.path.is_relative_to(self._folder)
            path = found.path.relative_to(self._folder) if ours else found.path
            write_json(note, [str(path), found.version, found.path.stat().st_size])
            return found

    def _remembered(self, note: Path) -> Interpreter | None:
        match read_json(note):
            case [str(relative), str(version), int(size)]:
                path = self._folder / relative
                if path.is_file() and path.stat().st_size == size:
                    return Interpreter(path, version)
        return None

    def _installed(self, name: str, work: Path) -> Interpreter | None:
        command = ["python", "find", f"cpython@{name}", "--system", "--no-project"]
        try:
            return _probed(Path(self._uv.run(command, work).strip()).resolve())
        except Unavailable:
            return None

    def _install(self, python: Python, work: Path) -> Interpreter:
        name = python_name(python)
        final, staging, reasons = self._folder / f"{_OURS}{name}", work / "python", []
        if found := _probed(final / "bin" / f"python{name}"):
            return found
        if self._uv.offline:
            raise Unavailable(f"Python {name} is not installed, and --offline was given")
        self._folder.mkdir(exist_ok=True)
        for install in (self._from_conda, self._from_uv):
            try:
                with self._progress.doing(f"Installing Python {name}"):
                    prefix = install(python, staging, final)
            except Unavailable as error:
                reasons.append(str(error))
                continue
            if final.exists():
                final.rename(work / "broken")
            prefix.rename(final)
            if found := _probed(final / "bin" / f"python{name}"):
                return found
            reasons.append("the one that was installed does not start")
        raise Unavailable(f"Python {name} could not be installed: {'; '.join(reasons)}")

    def _from_conda(self, python: Python, staging: Path, final: Path) -> Path:
        lock = conda.lock_for(python)
        if lock is None:
            raise Unavailable("there is no conda lock for it on this platform")
        # In a thread of its own, since a caller such as Jupyter already runs an event loop.
        with interrupt.pool(1) as pool:
            pool.submit(conda.install, lock, staging, final).result()
        return staging

    def _from_uv(self, python: Python, staging: Path, final: Path) -> Path:
        folder = staging.with_name("managed")
        command = [
            "python",
            "install",
            python_name(python),
            "--no-bin",
            "--install-dir",
            str(folder),
        ]
        self._uv.run(command, staging.parent)
        return next(folder.glob("cpython-*")).resolve()


def _probed(path: Path) -> Interpreter | None:
    try:
        done = subprocess.run(
            [path, "-I", "-c", _PROBE], capture_output=True, text=True, check=True
        )
    except OSError, subprocess.CalledProcessError:
        return None
    return Interpreter(path, done.stdout.strip())
