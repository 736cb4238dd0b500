"""The modules that a script is sure to import, and those that are the user's own."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchwhen.cases.syntax import parse
from torchwhen.common.errors import BadInput
from torchwhen.common.text import read_file
from torchwhen.model.case import Case

_IMPORTED = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+(?:, *\w+)*)")


def certain_imports(case: Case) -> set[str]:
    """Of the script and the modules beside it. What is missed here shows when the script runs."""
    found: set[str] = set()
    pending = [case.source]
    while pending:
        try:
            tree = parse(pending.pop())
        except SyntaxError, ValueError, RecursionError, MemoryError:
            continue
        if any(map(_may_redirect_imports, ast.walk(tree))):
            return set()
        for module in set(_unconditional(tree.body)) - found:
            found.add(module)
            pending += _sources(case.folder, module) if case.folder else ()
    return {module for module in found if not is_the_users(case, module)}


def neighbours(case: Case) -> tuple[str, ...]:
    """The files and folders beside the script that it imports, directly or not."""
    found: set[str] = set()
    pending = [case.source]
    while pending and case.folder:
        for name in set(re.findall(r"\w{1,100}", " ".join(_IMPORTED.findall(pending.pop())))):
            for path in (case.folder / f"{name}.py", case.folder / name):
                files = [path] if path.is_file() and path.suffix else list(path.glob("**/*.py"))
                if files and path.name not in found:
                    found.add(path.name)
                    pending += [
                        file.read_text(errors="replace") for file in files if file.is_file()
                    ]
    return tuple(sorted(found))


def is_the_users(case: Case, module: str) -> bool:
    """Even where the script cannot import it: a stranger's package of that name is not meant."""
    if case.folder is None:
        return False
    top = module.partition(".")[0]
    if case.project and any(top in f.with_suffix("").parts for f in case.project.files):
        return True
    for folder in (case.folder, case.folder / "src", Path.cwd()):
        with suppress(OSError):
            if any(file.suffix in (".py", ".pyc", ".so") for file in folder.glob(f"{top}.*")):
                return True
            # A folder with no code, such as wandb/ or datasets/, holds that package's data.
            if any((folder / top).glob("*.py")) or any((folder / top).glob("*/__init__.py")):
                return True
    return False


def _unconditional(body: list[ast.stmt]) -> Iterator[str]:
    for statement in body:
        match statement:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0, names=names):
                yield from (f"{module}.{alias.name}" for alias in names)


def _may_redirect_imports(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="sys"), attr="path" | "modules" | "meta_path"):
            return True
    return False


def _sources(folder: Path, module: str) -> Iterator[str]:
    """The files that importing the module runs, as far as they lie in the folder."""
    for part in module.split("."):
        for path in (folder / f"{part}.py", folder / part / "__init__.py"):
            with suppress(BadInput, OSError):
                if path.is_file():
                    yield read_file(path)
        folder /= part
