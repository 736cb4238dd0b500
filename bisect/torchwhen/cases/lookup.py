"""From what the user typed to cases."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchwhen.cases.making import make_case
from torchwhen.common import shipped
from torchwhen.common.errors import BadInput
from torchwhen.common.files import relative_name, typed_path
from torchwhen.common.text import read_file, read_stream, suggestion
from torchwhen.model.case import Case

MAX_CASES = 5000


def default_cases() -> list[Case]:
    return [_load(path, path.stem) for path in _scripts(shipped.CASES)]


def further_cases() -> list[Case]:
    return [_load(path, path.stem) for path in _scripts(shipped.CASES / "more")]


def find_case(typed: str, arguments: Sequence[str] = ()) -> Case:
    """A file, `-` for standard input, or the name of a shipped case.

    `arguments` are the script's own. They replace any that its report gives.
    """
    if any("\0" in word for word in arguments):
        raise BadInput("An argument of the script holds a NUL character, which none can.")
    case = _find(typed)
    return replace(case, arguments=tuple(arguments)) if arguments else case


def _find(typed: str) -> Case:
    if typed == "-":
        return make_case(read_stream(sys.stdin.buffer, "standard input"), "stdin", "-", Path.cwd())
    path = typed_path(typed)
    named = {script.stem: script for script in shipped.CASES.rglob("*.py")}
    if _is(path, "exists") and not _is(path, "is_dir"):
        return _load(path, typed)
    if typed in named:
        return _load(named[typed], typed)
    if _is(path, "is_dir"):
        raise BadInput(f"{typed} is a folder. Name one script; only `matrix` takes a folder.")
    beside = [str(p) for p in path.parent.iterdir()] if _is(path.parent, "is_dir") else []
    nearest = suggestion(str(path), [*named, *beside])
    if path.suffix or "/" in typed:
        raise BadInput(f"There is no file {typed}.{nearest}")
    raise BadInput(f"There is no case or file {typed}.{nearest} `torchwhen cases` lists the cases.")


def find_cases(typed: Sequence[str]) -> list[Case]:
    """Names, files and folders."""
    cases: dict[tuple[Path | None, str, str], Case] = {}
    words = [name for word in typed for name in _scripts_in(word)]
    if len(words) > MAX_CASES:
        raise BadInput(f"These are {len(words)} cases, and the limit is {MAX_CASES}. Run fewer.")
    for case in map(find_case, words):
        cases.setdefault((case.folder, case.name, case.source), case)
    names = Counter(case.name for case in cases.values())
    # Rows are told apart by name.
    return [
        replace(c, name=relative_name(c.typed)) if names[c.name] > 1 else c for c in cases.values()
    ]


def _scripts_in(word: str) -> list[str]:
    if not _is(folder := typed_path(word), "is_dir"):
        return [word]
    if scripts := _scripts(folder):
        return list(map(str, scripts))
    raise BadInput(f"{word} has no .py files.")


def _load(path: Path, typed: str) -> Case:
    real = path.resolve()
    folder = real.parent if real.is_file() else Path.cwd()  # a pipe has no folder
    is_shipped = real.is_relative_to(shipped.CASES) and typed == path.stem
    return make_case(read_file(path), path.stem, typed, None if is_shipped else folder)


def _scripts(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.py") if not path.name.startswith(("_", ".")))


def _is(path: Path, test: str) -> bool:
    try:
        return bool(getattr(path, test)())
    except OSError:  # a name too long, or a folder that cannot be entered
        return False
