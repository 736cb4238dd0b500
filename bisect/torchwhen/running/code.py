"""The user's own code in a run: the script, or for a command the project's files."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchwhen.cases.syntax import parse, statement_at
from torchwhen.model.case import Case

Frame = tuple[str, int, str]  # file, line and function

_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_PYTHONS_OWN = re.compile(r"/lib(64)?/python3\.\d+t?/|^<frozen ")


def frames_in(stacks: str) -> list[Frame]:
    """As faulthandler writes them: innermost first."""
    return [(file, int(line), name) for file, line, name in _FRAME.findall(stacks)]


class Code:
    def __init__(self, case: Case, script: Path, roots: Sequence[Path], torch: str | None) -> None:
        """A command's `roots` are the folder that it runs in, and its installed projects.

        `torch` is the folder that it was imported from, which for a source build may be anywhere.
        """
        self.scripts = () if case.command else (str(script),)
        self.script_source = case.source
        self._torch = torch
        self._script = None if case.command else str(script)
        self._roots = roots
        self._read = {str(script): (case.source, parse(case.source))}

    def name(self, file: str) -> str | None:
        """What to call a file of the user's; None for any other, and nothing for the script."""
        if self._script:
            return "" if file == self._script else None
        if file.startswith("<"):
            return None
        path = Path(os.path.normpath(self._roots[0] / file))
        inside = (path.relative_to(root) for root in self._roots if path.is_relative_to(root))
        return next(map(str, inside), None)

    def owns(self, file: str) -> bool:
        return self.name(file) is not None

    def is_torch(self, file: str) -> bool:
        return bool(self._torch) and file.startswith(f"{self._torch}/")

    def is_installed(self, file: str) -> bool:
        return self.is_torch(file) or bool(_INSTALLED.search(file))

    def is_library(self, file: str) -> bool:
        """Unlike the user's code, which includes the modules beside a script."""
        return not self.owns(file) and (self.is_installed(file) or bool(_PYTHONS_OWN.search(file)))

    def innermost_statement(self, frames: Sequence[Frame]) -> ast.stmt | None:
        """Of the user's, in a traceback."""
        own = [(file, line) for file, line, _ in frames if not self.is_library(file)]
        return statement_at(self.tree(own[-1][0]), own[-1][1]) if own else None

    def source(self, file: str) -> str:
        return self._parsed(file)[0]

    def tree(self, file: str) -> ast.Module:
        return self._parsed(file)[1]

    def _parsed(self, file: str) -> tuple[str, ast.Module]:
        if file not in self._read:
            try:
                source = (self._roots[0] / file).read_text(encoding="utf-8-sig", errors="replace")
                self._read[file] = source, parse(source)
            except OSError, SyntaxError, ValueError:
                self._read[file] = "", ast.parse("")
        return self._read[file]
