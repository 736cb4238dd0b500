"""Names that a snippet uses and never defines: import the usual ones, refuse the rest."""

import ast
import builtins
from collections.abc import Sequence

lazy from pyflakes import checker, messages

from torchwhen.common.errors import BadInput

from .flow import bindings, callee, certain
from .lines import Line, place

_MODULES = (
    "torch numpy collections contextlib copy functools gc io itertools json math operator os "
    "pickle random re sys tempfile threading time timeit traceback unittest warnings weakref"
)
_ALIASES = {
    "th": "torch",
    "np": "numpy",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
}
_MEMBERS = {
    "torch": "Tensor FloatTensor LongTensor",
    "torch.autograd": "Variable Function gradcheck gradgradcheck",
    "torch.nn": "Module Parameter",
    "torch.utils.data": "DataLoader Dataset IterableDataset TensorDataset",
    "collections": "OrderedDict defaultdict namedtuple",
    "copy": "deepcopy",
    "functools": "partial",
    "io": "BytesIO",
    "math": "inf nan",
    "sys": "displayhook",
    "typing": "Any Callable Dict List NamedTuple Optional Tuple Union",
}
USUAL = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{name: f"import {module} as {name}" for name, module in _ALIASES.items()},
    **{n: f"from {module} import {n}" for module, ns in _MEMBERS.items() for n in ns.split()},
}
# What a bare name means when it is called. As a value, `tensor` is somebody's variable.
_CALLED = {
    "tensor": "from torch import tensor",
    "time": "from time import time",
    "timeit": "from timeit import timeit",
    "display": "display = print",
}
_DYNAMIC = {"exec", "globals", "locals", "vars", "builtins", "__builtins__"}


def undefined(tree: ast.Module) -> list[ast.Name]:
    """Each use of a name that nothing has defined by then."""
    if _plainly_complete(tree):
        return []
    found = {
        (message.lineno, message.col)
        for message in checker.Checker(tree, withDoctest=False).messages
        if isinstance(message, messages.UndefinedName)
    }
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    missing = [node for node in uses if (node.lineno, node.col_offset) in found]
    return sorted(missing, key=lambda node: (node.lineno, node.col_offset))


def imports_for(tree: ast.Module, missing: Sequence[ast.Name]) -> dict[str, str]:
    """The statement that supplies each missing name that has a usual meaning."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    supplied = {}
    for node in missing:
        statement = (node in called and _CALLED.get(node.id)) or USUAL.get(node.id)
        if statement:
            supplied[node.id] = statement
    return supplied


def unknown(tree: ast.Module, missing: Sequence[ast.Name]) -> list[ast.Name]:
    """The uses that are sure to raise NameError, whatever is imported for them."""
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if not missing or names & _DYNAMIC:
        return []
    supplied = set(imports_for(tree, missing))
    if any(callee(node) == "displayhook" for node in ast.walk(tree)):
        supplied.add("_")
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            supplied.update(node.names)
    reached = set(certain(tree))
    return [node for node in missing if node in reached and node.id not in supplied]


def never_defined(lines: Sequence[Line], uses: Sequence[ast.Name]) -> BadInput:
    first = {use.id: use for use in reversed(uses)}
    listed = [f"`{n}` ({place([lines[use.lineno - 1]])})" for n, use in reversed(first.items())]
    them = "it" if len(listed) == 1 else "them"
    return BadInput(
        f"The code uses {', '.join(listed[:8])} without defining {them}, so it would fail on "
        f"every release. Add the lines that create or import {them}."
    )


def complete(
    lines: list[Line], tree: ast.Module, edits: list[str], settings: Sequence[str]
) -> list[Line]:
    """Add the imports that the code takes for granted, and `settings`, to run first."""
    missing = undefined(tree)
    if not (missing or settings):
        return lines
    if uses := unknown(tree, missing):
        raise never_defined(lines, uses)
    supplied = imports_for(tree, _evaluated(tree, missing))
    added = sorted(supplied.values(), key=lambda text: (not text.startswith("import"), text))
    edits.extend(f"added {statement}" for statement in added)
    # Settings such as OMP_NUM_THREADS only count if they are made before torch loads.
    first = ["import os", *settings] if "import os" in added else settings
    early = [Line(text) for text in dict.fromkeys(first)]
    late = [Line(text) for text in added if text != "import os"]
    top, after = _opening(tree, lines)
    return [*lines[:top], *early, *lines[top:after], *late, *lines[after:]]


def _plainly_complete(tree: ast.Module) -> bool:
    """Spare most scripts the checker: each name was bound by an earlier statement, or within."""
    known = set(vars(builtins))
    for statement in tree.body:
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            known.update(bindings(statement))
        for node in ast.walk(statement):
            match node:
                case ast.Name(id=name, ctx=ast.Load()) if name not in known:
                    return False
        known.update(bindings(statement))
    return True


def _evaluated(tree: ast.Module, missing: Sequence[ast.Name]) -> list[ast.Name]:
    """Leave out the names in postponed annotations, which need no import."""
    if not any(isinstance(s, ast.ImportFrom) and s.module == "__future__" for s in tree.body):
        return list(missing)
    hints = (getattr(n, key, None) for n in ast.walk(tree) for key in ("annotation", "returns"))
    postponed = {node for hint in hints if hint for node in ast.walk(hint)}
    return [node for node in missing if node not in postponed]


def _opening(tree: ast.Module, lines: Sequence[Line]) -> tuple[int, int]:
    """The indices after the docstring and `__future__` imports, and after opening settings."""
    comments = next((i for i, line in enumerate(lines) if not line.text.startswith("#")), 0)
    top = after = comments
    for statement in tree.body:
        match statement:
            case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
                top = after = statement.end_lineno or after
            case ast.Import(names=[ast.alias(name="os")]):
                after = statement.end_lineno or after
            case ast.Assign(value=ast.Constant()) if ast.unparse(statement).startswith("os.env"):
                after = statement.end_lineno or after
            case _:  # it may share a line with the statement before it
                return min(top, statement.lineno - 1), min(after, statement.lineno - 1)
    return top, after
