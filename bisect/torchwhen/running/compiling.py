"""What a script that compiles needs of its environment: torch's headers, and a fitting Python."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torchwhen.envs.environment import Environment
from torchwhen.envs.headers import Need
from torchwhen.envs.venv import Venv
from torchwhen.inside.compiler import MARK
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.needs import Needs
from torchwhen.model.release import Release

_USES_DYNAMO = re.compile(
    r"torch\.compile\b|from torch import .*\bcompile\b|\.compile\(\)|\b_(dynamo|inductor)\b"
)
_NAMES_AN_EAGER_BACKEND = re.compile(r"""(backend\s*=|optimize\()\s*["'](aot_)?eager""")
_NAMES_HEADERS = re.compile(r"""\bcpp_extension\b|["'/]include["'/]""")
_MISSES_A_HEADER = re.compile(
    r"/torch/include\b|fatal error: '?(torch|ATen|c10|caffe2|pybind11)/.*(No such file|not found)"
)
_IMPORT = re.compile(r"(?m)^\s*(?:from|import)\s+(\w+)")
# 2.0 has wheels for 3.11, but its torch.compile refuses to run there.
_NEWEST_PYTHON_FOR_2_0 = (3, 10)


class NeedsHeaders(Exception):
    """The run ended, or may have gone wrong, for lack of torch's headers."""


def require_headers(environment: Environment, venv: Venv, said: Iterable[str]) -> None:
    """Check a run that has ended, by its mark and by all that it printed."""
    if environment.lacks_headers and (
        (venv.marks / MARK).exists() or any(map(_MISSES_A_HEADER.search, said))
    ):
        raise NeedsHeaders


@dataclass(frozen=True)
class _Signs:
    dynamo: bool
    inductor: bool
    headers: bool


class Compiling:
    """A right guess about the headers saves a false start, and a wrong one changes no result."""

    def __init__(self) -> None:
        self._signs: dict[object, _Signs] = {}
        self._lacked: dict[object, set[object]] = {}

    def needs(self, job: Job, release: Release) -> Needs:
        needs, python = job.needs, _NEWEST_PYTHON_FOR_2_0
        if (
            release.version.release[:2] == (2, 0)
            and python in release.pythons
            and needs.oldest_python <= python < needs.newest_python
            and self._signs_in(job.case).dynamo
        ):
            return replace(needs, oldest_python=python, newest_python=python)
        return needs

    def headers(self, job: Job, release: Release) -> Need:
        signs, lacked = self._signs_in(job.case), self._lacked.get(_key(job.case), set())
        if release.version in lacked:
            return "sure"
        uses_inductor = signs.inductor and release.version.major >= 2
        return "likely" if lacked or uses_inductor or signs.headers else "none"

    def note_a_lack(self, job: Job, release: Release) -> None:
        self._lacked.setdefault(_key(job.case), set()).add(release.version)

    def _signs_in(self, case: Case) -> _Signs:
        if (key := _key(case)) not in self._signs:
            texts = list(_texts(case))
            compiling = list(filter(_USES_DYNAMO.search, texts))
            self._signs[key] = _Signs(
                dynamo=bool(compiling),
                inductor=any(
                    "inductor" in text or not _NAMES_AN_EAGER_BACKEND.search(text)
                    for text in compiling
                ),
                headers=any(map(_NAMES_HEADERS.search, texts)),
            )
        return self._signs[key]


def _key(case: Case) -> object:
    return case.source, case.folder, case.command


def _texts(case: Case) -> Iterator[str]:
    """The script and the modules beside it that it imports, or a command and its project."""
    if project := case.project:
        yield " ".join(case.command)
        yield from _read(project.folder / file for file in project.files if file.suffix == ".py")
        return
    pending, seen = [case.source], set[str]()
    while pending:
        yield (text := pending.pop())
        for name in set(_IMPORT.findall(text)) - seen:
            seen.add(name)
            if case.folder:
                pending += _read([case.folder / f"{name}.py", *case.folder.glob(f"{name}/**/*.py")])


def _read(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield path.read_text(errors="replace")
