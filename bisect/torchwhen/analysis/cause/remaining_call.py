"""The call that is left once a script has been reduced, for failures that show somewhere else."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence

from torchwhen.model.cause import Cause, Function

# These only make or rearrange the inputs of the call that matters.
_SETS_UP = re.compile(
    r".*\.(tensor|zeros|ones|empty|full|eye|arange|linspace|rand|randn|randint|manual_seed|t"
    r"|set_num_threads|clone|view|reshape|transpose|no_grad|requires_grad_|\w+_like|\w*Tensor)"
)
_OF_PYTHONS_OWN = {name for kind in (str, list, dict, set) for name in dir(kind)}


def find(reduced: ast.Module, functions: Sequence[Function]) -> Cause | None:
    """The only one, or else the one that goes to a function whose older version cures it."""
    calls = {(call, line) for call, line in _calls(reduced) if not _SETS_UP.fullmatch(call)}
    if len(calls) > 1:
        confirmed = {f.name.removesuffix(".__init__") for f in functions if f.confirmed}
        calls = {(c, n) for c, n in calls if any(c.endswith(f".{name}") for name in confirmed)}
    match list(calls):
        case [(call, line)] if call.startswith("torch."):
            return Cause(call=call, line=line, phase="forward", difference="failure")
    return None


def _calls(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """A method's owner is not known, so it is taken for a tensor's only if it is no other's."""
    imported = dict(_imported(tree))
    has_objects = any(
        isinstance(node, ast.ClassDef)
        or re.search(r"\.(nn|optim|distributions)\.[\w.]*[A-Z]", name)
        for node in ast.walk(tree)
        for name in [_full_name(node.func, imported) if isinstance(node, ast.Call) else ""]
    )
    counters = {
        name
        for node in ast.walk(tree)
        if isinstance(node, ast.For) and ast.unparse(node.iter).startswith("range(")
        for name in _names_in(node.target)
    }
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ctx=ast.Store()):
                yield "torch.Tensor.__setitem__", node.lineno
            case ast.BinOp(op=ast.MatMult()):
                yield "torch.Tensor.__matmul__", node.lineno
            case ast.Subscript() | ast.BinOp() | ast.AugAssign() | ast.Compare():
                if _names_in(node) - counters:  # it may work on a tensor
                    yield "unknown.operator", node.lineno
            case ast.Call(func) if name := _full_name(func, imported):
                if name.startswith("torch."):
                    yield name, node.lineno
            case ast.Call(ast.Attribute(attr=method)):
                is_unsure = has_objects or method in _OF_PYTHONS_OWN or method == "backward"
                yield f"{'unknown' if is_unsure else 'torch.Tensor'}.{method}", node.lineno
            case ast.Call(ast.Name(name)) if not hasattr(builtins, name) and has_objects:
                yield f"unknown.{name}", node.lineno


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _imported(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)


def _full_name(node: ast.expr, imported: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute) and (owner := _full_name(node.value, imported)):
        return f"{owner}.{node.attr}"
    return imported.get(node.id, "") if isinstance(node, ast.Name) else ""
