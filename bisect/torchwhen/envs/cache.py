"""Layers on disk: built once under a lock, whole or absent, and capped in size."""

import fcntl
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torchwhen.common import interrupt
from torchwhen.common.files import Survey, read_json, survey, write_json

Facts = dict[str, Any]
Builder = Callable[[Path], Facts]

_MANIFEST = "layer.json"
_SHORT_FOLDER = "short-folder"
# The cache's folder may hold the user's files too. Only a name of this form is swept.
_WORK_FOLDER = re.compile(r"torchwhen-[0-9a-f]{12}-\w{8}")
_SEALED_AT = 1_000_000_000  # the manifest's time, which shows whether a copy kept files' times


@dataclass(frozen=True)
class Layer:
    """A folder of installed packages. Environments share layers and never change them."""

    folder: Path
    disk_bytes: int
    seal: str
    facts: Facts
    shape: str = ""

    @property
    def files(self) -> Path:
        return self.folder / "site-packages"

    def intact(self) -> bool:
        return survey(self.files).seal == self.seal


class LayerCache:
    def __init__(self, root: Path, cap_bytes: int | None = None) -> None:
        self._root = root
        self._cap_bytes = cap_bytes
        self.built: set[str] = set()  # by this process
        for name in ("layers", "locks", "work"):
            (root / name).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def use(self, name: str, build: Builder, room_bytes: int = 0) -> Iterator[Layer]:
        """The layer, built if need be, and safe from eviction until the block ends."""
        with self._locked(f"{name}.use", fcntl.LOCK_SH):
            layer = self._load(name) or self._build(name, build, room_bytes)
            layer = _resealed_if_copied(layer)
            os.utime(layer.folder, ns=(time.time_ns(),) * 2)  # the kernel's own clock is coarse
            yield layer

    def exclusively(self, name: str) -> AbstractContextManager[None]:
        """Keep other threads and processes from making or removing the same thing."""
        return self._locked(f"{name}.build", fcntl.LOCK_EX)

    def has(self, name: str) -> bool:
        return self._load(name) is not None

    def layers(self) -> list[Layer]:
        """Least recently used first."""
        dated = []
        for folder in (self._root / "layers").iterdir():
            try:
                dated.append((folder.stat().st_mtime, folder.name))
            except FileNotFoundError:
                continue
        return [layer for _, name in sorted(dated) if (layer := self._load(name))]

    def cap_bytes(self) -> int | None:
        """The configured size, or half of the disk that would be free without the cache."""
        if self._cap_bytes is None:
            return None
        held = sum(layer.disk_bytes for layer in self.layers())
        return min(self._cap_bytes, (shutil.disk_usage(self._root).free + held) // 2)

    def discard(self, layer: Layer, *, even_if_intact: bool = False) -> None:
        """Remove a damaged layer, even if it is in use."""
        with self.exclusively(layer.folder.name):
            current = self._load(layer.folder.name)
            if current and (even_if_intact or not current.intact()):
                self._remove(layer.folder)

    def shrink_to(self, wanted_bytes: int) -> int:
        """Evict layers that are not in use, oldest use first. Returns the bytes freed."""
        layers = self.layers()
        excess, freed = sum(layer.disk_bytes for layer in layers) - wanted_bytes, 0
        for layer in layers:
            if freed >= excess:
                break
            if self.evict(layer.folder.name):
                freed += layer.disk_bytes
        return freed

    def evict(self, name: str) -> bool:
        """Remove a layer unless it is in use."""
        try:
            with self._locked(f"{name}.use", fcntl.LOCK_EX | fcntl.LOCK_NB):
                self._remove(self._root / "layers" / name)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def work_folder(self) -> Iterator[Path]:
        """A temporary folder beside the layers. A later run sweeps it if this one is stopped."""
        with ExitStack() as held:
            with self._locked("sweep", fcntl.LOCK_SH):
                made = tempfile.TemporaryDirectory(
                    prefix=f"torchwhen-{secrets.token_hex(6)}-",
                    dir=self._root / "work",
                    ignore_cleanup_errors=True,
                )
                held.enter_context(_flocked(os.open(made.name, os.O_RDONLY), fcntl.LOCK_EX))
            with interrupt.tidying(made.cleanup):
                yield Path(made.name)

    def sweep(self) -> None:
        """Delete the work folders of runs that were killed."""
        with self._locked("sweep", fcntl.LOCK_EX):
            for folder in (self._root / "work").iterdir():
                if not _WORK_FOLDER.fullmatch(folder.name):
                    continue
                try:
                    with _flocked(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB):
                        _remove_short_folder(folder)
                        shutil.rmtree(folder, ignore_errors=True)
                except BlockingIOError, FileNotFoundError:
                    continue

    def _build(self, name: str, build: Builder, room_bytes: int) -> Layer:
        with self.exclusively(name):
            if layer := self._load(name):
                return layer
            self._make_room(room_bytes)
            folder = self._root / "layers" / name
            with self.work_folder() as work:
                files = work / "layer" / "site-packages"
                files.mkdir(parents=True)
                facts = build(files)
                layer = _seal(files.parent, survey(files, count_bytecode=True), facts)
                self._remove(folder)
                files.parent.rename(folder)
                self.built.add(name)
            self._make_room(0)
            return replace(layer, folder=folder)

    def _make_room(self, room_bytes: int) -> None:
        if (cap := self.cap_bytes()) is not None:
            self.shrink_to(cap - room_bytes)

    def _load(self, name: str) -> Layer | None:
        folder = self._root / "layers" / name
        try:
            return Layer(folder, **read_json(folder / _MANIFEST))
        except TypeError, PermissionError:  # absent, damaged, or not a layer at all
            return None

    def _remove(self, folder: Path) -> None:
        if folder.exists():
            with self.work_folder() as bin_folder:
                folder.rename(bin_folder / "evicted")

    @contextmanager
    def _locked(self, name: str, mode: int) -> Iterator[None]:
        with _flocked(os.open(self._root / "locks" / name, os.O_CREAT | os.O_RDWR, 0o666), mode):
            yield


@contextmanager
def _flocked(descriptor: int, mode: int) -> Iterator[None]:
    # flock has shared locks, and the kernel drops them when their holder is killed.
    try:
        while True:
            try:
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if mode & fcntl.LOCK_NB:
                    raise
                interrupt.sleep(0.02)  # Ctrl-C must not wait for another run's build
        yield
    finally:
        os.close(descriptor)


@contextmanager
def short_folder(work: Path) -> Iterator[Path]:
    """A work folder's companion for sockets, whose paths have only 107 bytes. It is swept too."""
    path = Path(tempfile.gettempdir(), f"tw{secrets.token_hex(5)}")
    (work / _SHORT_FOLDER).symlink_to(path)
    path.mkdir(0o700)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _remove_short_folder(work: Path) -> None:
    with suppress(OSError):
        path = (work / _SHORT_FOLDER).readlink()
        if re.fullmatch(r"tw[0-9a-f]{10}", path.name):  # a script could have changed the link
            shutil.rmtree(path)


def _seal(folder: Path, found: Survey, facts: Facts) -> Layer:
    manifest: Facts = asdict(found) | {"facts": facts}
    manifest["disk_bytes"] -= facts.get("shared_bytes", 0)  # hard links to another layer's files
    write_json(folder / _MANIFEST, manifest)
    os.utime(folder / _MANIFEST, (_SEALED_AT, _SEALED_AT))
    return Layer(folder, **manifest)


def _resealed_if_copied(layer: Layer) -> Layer:
    """`cp -r` gives every file a new time, which is no damage."""
    with suppress(FileNotFoundError):
        if layer.shape and (layer.folder / _MANIFEST).stat().st_mtime != _SEALED_AT:
            found = survey(layer.files, count_bytecode=True)
            if found.shape == layer.shape:
                return _seal(layer.folder, found, layer.facts)
    return layer
