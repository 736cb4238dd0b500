"""What a container sees of this machine. Each path is the same inside as outside."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from docker.types import Mount

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root
from torchwhen.running.stage import Stage

# They hold credentials and sockets, or the image has its own.
_SYSTEM = ("/tmp", "/var/tmp", "/run", "/etc", "/usr/bin", "/usr/lib", "/proc", "/sys", "/dev")


def mounts(stage: Stage, writable: Iterable[Path]) -> list[Mount]:
    """The engine mounts outer folders first, whatever the order here."""
    cache, python = cache_root(), stage.environment.recipe.interpreter.path
    if not python.is_relative_to(cache):
        raise Unavailable("only a Python that torchwhen installed can be mounted in a container")
    folders = _mounted_folders(stage)
    read_only = [python.parent.parent, *(layer.files for layer in stage.environment.layers)]
    # A cache inside the user's folder would come along, with all the stored results.
    masked = [
        folder / cache.relative_to(folder.resolve())
        for folder in folders
        if cache.is_relative_to(folder.resolve())
    ]
    return [
        *(bind(path, read_only=True) for path in dict.fromkeys([*read_only, *folders])),
        *(bind(path, read_only=False) for path in (stage.work, stage.tmp, *writable)),
        *(Mount(str(path), None, "tmpfs") for path in dict.fromkeys(masked)),
    ]


def bind(path: Path, *, read_only: bool) -> Mount:
    return Mount(str(path), str(path), "bind", read_only=read_only)


def trim_scratch(stage: Stage) -> None:
    """The scratch folder has copies of whatever the script names, be it ~/.ssh/id_rsa.

    Keep what comes from the mounted folders. Of a folder that is too wide to mount, keep the
    visible files that lie directly in it: the script, its modules and the files that it names.
    """
    root, mounted = Path(stage.variables["TORCHWHEN_SCRATCH"]), _mounted_folders(stage)
    on_the_way = {each for path in (*stage.shown, Path.home()) for each in (path, *path.parents)}
    pending = [Path("/")] if stage.shown else []
    while pending:
        folder = pending.pop()
        for copy in list((root / folder.relative_to("/")).iterdir()):
            real = folder / copy.name
            is_own_file = folder in stage.shown and copy.is_file() and not copy.is_symlink()
            is_hidden = copy.name.startswith(".") and copy.suffix != ".py"
            if real in mounted or (is_own_file and not is_hidden):
                continue
            if real in on_the_way and not copy.is_symlink():
                pending.append(real)
            else:
                _delete(copy)
    cache = root / cache_root().relative_to("/")
    if cache.parent.resolve() == cache.parent:  # through a link, this would be the real one
        _delete(cache)


def require_plain_files(stage: Stage) -> None:
    """The host reads these next. A link put in their place would lead it to any of its files."""
    marks = stage.venv.marks
    for path in (stage.own / "events", stage.own / "stacks", *marks.glob("*")):
        if path.resolve() != path or not path.is_file():
            raise Unavailable("the script tampered with the record of its run")


def _mounted_folders(stage: Stage) -> list[Path]:
    private = [Path(path).resolve() for path in (Path.home(), tempfile.gettempdir(), *_SYSTEM)]
    return [
        folder
        for folder in stage.shown
        if not any(path.is_relative_to(folder.resolve()) for path in private)
        and folder.resolve() != cache_root()
    ]


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path)
