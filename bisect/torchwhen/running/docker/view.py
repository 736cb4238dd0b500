"""What a container sees of this machine. Each path is the same inside as outside."""

from collections.abc import Iterable
from pathlib import Path

from docker.types import Mount

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root
from torchwhen.running.mirror import is_too_wide_for_a_container
from torchwhen.running.stage import Stage


def mounts(stage: Stage, writable: Iterable[Path]) -> list[Mount]:
    """The engine mounts outer folders first, whatever the order here."""
    cache, python = cache_root(), stage.environment.recipe.interpreter.path
    if not python.is_relative_to(cache):
        raise Unavailable("only a Python that torchwhen installed can be mounted in a container")
    folders = [folder for folder in stage.shown if not is_too_wide_for_a_container(folder)]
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


def require_plain_files(stage: Stage) -> None:
    """The host reads these next. A link put in their place would lead it to any of its files."""
    marks = stage.venv.marks
    for path in (stage.own / "events", *stage.own.glob("stacks*"), *marks.glob("*")):
        if path.resolve() != path or not path.is_file():
            raise Unavailable("the script tampered with the record of its run")
