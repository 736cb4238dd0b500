"""Give this process a view of the whole file tree in which every write goes to a throw-away layer.

The view starts as a read-only copy of all mounts, in a private namespace. Overlays are then
mounted over it, so a folder that cannot take one stays read-only. No step walks the user's files.
"""

import contextlib
import os
import re
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import landlock, linux

_NEW_MOUNT_NAMESPACE, _NEW_USER_NAMESPACE = 0x20000, 0x10000000
_BIND, _MOVE, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 13, 1 << 14, 1 << 18
_MOUNT_SETATTR, _AT_RECURSIVE, _READ_ONLY = 442, 0x8000, 1
_DROP_CAPABILITY, _CAP_SYS_ADMIN = 24, 21
# They hold devices and sockets, which do not work through an overlay.
_LEFT_READ_ONLY = ("/proc", "/sys", "/dev", "/run")
_MOST_ENTRIES = 500  # of a folder that has to be covered entry by entry
_COPIED_BYTES = 1_000_000  # a larger file in such a folder stays read-only


def enter(order: dict[str, Any]) -> None:
    """Raises OSError where the host forbids it."""
    layer = Path(order["layer"])
    (layer / "root").mkdir(parents=True)
    os.setxattr(layer, "user.torchwhen", b"")  # an overlay needs these to replace a folder
    view = _View(layer, [*order["folders"], order["home"]], privileged=_unshare())
    view.cover("/")
    for folder in order["folders"]:
        if linux.is_within(folder, _LEFT_READ_ONLY):  # such as a disk under /run/media
            view.cover(folder)
    view.cover_shared_memory()
    for path in ("/proc", *order["writable"]):
        view.bind(path)
    if linux.is_within(order["cache"], order["writable"]):
        view.bind(order["cache"], read_only=True)
    for path in order["own"]:
        view.bind(path)
    for folder in order["folders"]:
        if os.statvfs(view.at(folder)).f_flag & os.ST_RDONLY:
            raise OSError(0, f"the file system of {folder} does not take one")
    source = Path(order["source"]).read_bytes() if order["script"] else b""
    view.become_the_root()
    if order["script"]:
        Path(order["script"]).unlink(missing_ok=True)
        Path(order["script"]).write_bytes(source)
    linux.prctl(_DROP_CAPABILITY, _CAP_SYS_ADMIN)
    with contextlib.suppress(OSError):  # closes the way out through /proc/PID/root
        landlock.allow_writes_only_in(["/"])


def changes(layer: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder that was covered, and the folder that holds what was written there."""
    for record in layer.glob("*/covers"):
        yield Path(os.fsdecode(record.read_bytes())), record.with_name("upper")


def make_removable(layer: Path) -> None:
    """The kernel leaves folders that even their owner may not enter."""
    for folder in layer.glob("*/work/work"):
        folder.chmod(0o700)


def _unshare() -> bool:
    """Whether the process could do it by its own right, without a user namespace."""
    with contextlib.suppress(PermissionError):
        linux.call("unshare", _NEW_MOUNT_NAMESPACE)
        return True
    user, group = os.getuid(), os.getgid()
    linux.call("unshare", _NEW_USER_NAMESPACE | _NEW_MOUNT_NAMESPACE)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return False


class _View:
    def __init__(self, layer: Path, folders: list[str], *, privileged: bool) -> None:
        """`folders` are those that the script works in."""
        self._layer, self._folders, self._count = layer, folders, 0
        # Only the machine's own root may record renamed folders; inside/folders.py copies them.
        self._options = ["redirect_dir=on", "userxattr"] if privileged else ["userxattr"]
        self._mounts = _mounts()
        _mount(None, "/", None, _RECURSIVE | _PRIVATE)
        self.bind("/", read_only=True)

    def at(self, path: str) -> str:
        return f"{self._layer}/root{path}"

    def bind(self, path: str, *, read_only: bool = False) -> None:
        """Show the real thing."""
        _mount(path, self.at(path), None, _BIND | _RECURSIVE)
        if read_only:
            wanted = struct.pack("=4Q", _READ_ONLY, 0, 0, 0)
            linux.call("syscall", _MOUNT_SETATTR, -1, self.at(path), _AT_RECURSIVE, wanted, 32)

    def cover(self, folder: str) -> None:
        """Make a folder writable, and the mounts within it. What fails stays read-only."""
        if self._mounts.get(folder) == "autofs":  # to look into it would mount it
            return
        within = [path for path in self._mounts if path != folder and _holds(folder, path)]
        try:
            self._overlay(folder, self._layer)
        except OSError:
            # In a user namespace, the kernel allows no overlay on a folder with a mount in it.
            if within:
                self._cover_each_entry(folder)
            return
        shown: list[str] = []
        for path in sorted(within):  # the overlay hides them
            if not linux.is_within(path, shown):
                shown.append(path)
                self._show(path)

    def cover_shared_memory(self) -> None:
        """Its layer is in memory too, since DataLoader passes every batch through it."""
        memory = self._layer / "memory"
        memory.mkdir()
        _mount("tmpfs", memory, "tmpfs", 0)
        try:
            self._overlay("/dev/shm", memory)
        except OSError:
            with contextlib.suppress(FileNotFoundError):
                _mount("tmpfs", self.at("/dev/shm"), "tmpfs", 0)

    def become_the_root(self) -> None:
        os.chdir(self.at("/"))
        _mount(".", "/", None, _MOVE)
        os.chroot(".")

    def _show(self, path: str) -> None:
        if not os.access(path, os.F_OK):
            return
        try:
            self.bind(path, read_only=True)
        except FileNotFoundError:  # it has just been removed
            return
        if path not in _LEFT_READ_ONLY and Path(path).is_dir():
            self.cover(path)

    def _cover_each_entry(self, folder: str) -> None:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            entries = []
        if not 0 < len(entries) <= _MOST_ENTRIES:
            for inner in sorted(self._folders, key=len):
                if inner != folder and _holds(folder, inner):
                    self.cover(str(Path(folder, Path(inner).relative_to(folder).parts[0])))
        elif os.access(folder, os.W_OK):
            self._rebuild(folder, entries)
        else:
            for entry in entries:
                if entry.path not in _LEFT_READ_ONLY and entry.is_dir(follow_symlinks=False):
                    self.cover(entry.path)

    def _rebuild(self, folder: str, entries: list[os.DirEntry[str]]) -> None:
        """Put a folder of the layer in its place, with the same entries."""
        upper = self._new_upper(folder, self._layer)
        mounted = []
        for entry in entries:
            copy = upper / entry.name
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    copy.mkdir(exist_ok=True)
                elif entry.is_symlink() or _is_small_file(entry):
                    shutil.copy2(entry, copy, follow_symlinks=False)
                    continue
                else:
                    copy.touch()
                mounted.append(entry.path)
        _mount(upper, self.at(folder), None, _BIND)
        for path in mounted:
            self._show(path)

    def _overlay(self, folder: str, layer: Path) -> None:
        upper = self._new_upper(folder, layer)
        upper.with_name("work").mkdir()
        # Descriptors stand for the paths, in which a comma or a colon would need escaping.
        parts = {"lowerdir": folder, "upperdir": upper, "workdir": upper.with_name("work")}
        opened = {name: os.open(str(path), os.O_PATH) for name, path in parts.items()}
        paths = ",".join(f"{name}=/proc/self/fd/{number}" for name, number in opened.items())
        try:
            for option in self._options:
                try:
                    # Without `volatile`, the end of each run would flush the whole disk.
                    _mount("overlay", self.at(folder), "overlay", 0, f"{paths},{option},volatile")
                    return
                except OSError:
                    if option == self._options[-1]:
                        raise
        finally:
            for number in opened.values():
                os.close(number)

    def _new_upper(self, folder: str, layer: Path) -> Path:
        self._count += 1
        upper = layer / str(self._count) / "upper"
        upper.mkdir(parents=True)
        upper.with_name("covers").write_bytes(os.fsencode(folder))
        # In a user namespace, the kernel cannot itself copy up a folder that is someone else's.
        for inner in self._folders:
            if _holds(folder, inner) and Path(inner).is_dir():
                (upper / Path(inner).relative_to(folder)).mkdir(parents=True, exist_ok=True)
        return upper


def _holds(folder: str, path: str) -> bool:
    return linux.is_within(path, [folder])


def _is_small_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file() and entry.stat().st_size <= _COPIED_BYTES


def _mount(source: object, target: object, kind: str | None, flags: int, options: str = "") -> None:
    linux.call("mount", source, target, kind, flags, options)


def _mounts() -> dict[str, str]:
    """The kind of file system at each mount point."""
    found = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, *_ = line.split(b" ")
        path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        found[os.fsdecode(path)] = kind.decode()
    return found
