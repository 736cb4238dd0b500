"""The user's own code in a run: the script, or for a command the project's files."""

import ast
import os
from collections.abc import Sequence
from pathlib import Path

from torchwhen.cases.syntax import parse
from torchwhen.model.case import Case

Frame = tuple[str, int, str]  # file, line and function


class Code:
    def __init__(self, case: Case, script: Path, roots: Sequence[Path]) -> None:
        """A command's `roots` are the folder that it runs in, and its installed projects."""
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

    def source(self, file: str) -> str:
        return self._parsed(file)[0]

    def tree(self, file: str) -> ast.Module:
        return self._parsed(file)[1]

    def _parsed(self, file: str) -> tuple[str, ast.Module]:
        if file not in self._read:
            try:
                source = (self._roots[0] / file).read_text(encoding="utf-8-sig", errors="replace")
                self._read[file] = source, parse(source)
            except (OSError, SyntaxError, ValueError):
                self._read[file] = "", ast.parse("")
        return self._read[file]
