"""Only a script's text travels to a worker. One that needs the files around it is refused."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from torchwhen.cases.syntax import parse
from torchwhen.common.errors import BadInput
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.release import Release


def without_folder(job: Job) -> Job:
    """As a shipped case runs: in an empty folder, whatever the worker's own."""
    case = job.case
    if case.folder is None:
        return job
    name = case.name if case.typed.endswith(".py") else "pasted"  # the file's name in a local run
    return replace(job, case=replace(case, name=name, folder=None))


def require_self_contained(case: Case) -> None:
    arguments = [word for variant in case.settings.variants.values() for word in variant.args]
    words = [word.rpartition("=")[2] for word in arguments]
    _refuse(case, _modules(case), [*case.possible_paths, *words])


def require_nothing_missed(case: Case, attempt: Attempt) -> None:
    """For names that the script works out as it runs."""
    quoted = re.findall(r"'(?:/case/)?([^']+)'", attempt.message)
    if attempt.cause == "FileNotFoundError":
        _refuse(case, (), quoted)
    if attempt.cause == "ModuleNotFoundError":
        _refuse(case, quoted, ())


def require_fetchable(release: Release) -> None:
    if any(not build.url.startswith(("http://", "https://")) for build in release.builds):
        raise BadInput(f"torch {release} is a file on this machine, so --scheduler cannot use it.")


def _refuse(case: Case, modules: Iterable[str], paths: Iterable[str]) -> None:
    if case.folder is None:
        return
    own = [
        *(name for name in modules if _is_module(case.folder, name.partition(".")[0])),
        *(text for text in paths if _is_beside(case, text)),
    ]
    if own:
        raise BadInput(
            f"{case.name} names {own[0]}, which is beside it here and not on the workers. With"
            " --scheduler, give data by an absolute path that they share and code by --with; or"
            " use --shard."
        )


def _modules(case: Case) -> Iterator[str]:
    for node in ast.walk(parse(case.source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _is_module(folder: Path, name: str) -> bool:
    return PathFinder.find_spec(name, [str(folder)]) is not None


def _is_beside(case: Case, text: str) -> bool:
    if not text.strip("./ ") or Path(text).is_absolute():
        return False
    named = re.split(r"/[^/]*[*?{%]", text)[0]  # a pattern names its folder
    folders = filter(None, (Path.cwd(), case.folder))
    return any(os.path.lexists(folder / named) for folder in folders)
