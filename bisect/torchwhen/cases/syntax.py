"""What a script's syntax tree says about how to run it."""

import ast
import functools
import re
import warnings
from collections.abc import Iterator

from torchwhen.cases.pasted.flow import callee
from torchwhen.model.release import OLDEST_PYTHON, Python

_NEWEST_GRAMMAR = 13
_MOST_PATHS = 1000
_GENERICS = {"list", "dict", "tuple", "set", "frozenset", "type"}
_GPU_WORDS = re.compile(r"(?i)cuda|cudnn|pin_memory|nccl")


@functools.lru_cache(maxsize=256)
def parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def defines_kernel(tree: ast.Module) -> bool:
    """A `kernel` with a decorator or parameters is someone's Triton or test function."""
    return any(
        isinstance(node, ast.FunctionDef)
        and node.name == "kernel"
        and not node.decorator_list
        and not ast.unparse(node.args)
        for node in tree.body
    )


def guard_only_calls_kernel(tree: ast.Module) -> bool:
    """Whether `if __name__ == "__main__"` does nothing that measuring would not do again."""
    guards = [n for n in tree.body if isinstance(n, ast.If) and "__name__" in ast.unparse(n.test)]
    statements = [statement for guard in guards for statement in guard.body]
    calls = [node for s in statements for node in ast.walk(s) if isinstance(node, ast.Call)]
    return (
        bool(calls)
        and all(isinstance(statement, ast.Expr) for statement in statements)
        and all(callee(call) in ("kernel", "verify", "print") for call in calls)
    )


def catches_gpu_errors(tree: ast.Module) -> bool:
    """Some GPU calls raise on a slim build before any stand-in is reached; `try` would hide it."""
    tried = (s for node in ast.walk(tree) if isinstance(node, ast.Try) for s in node.body)
    names = (
        getattr(node, "attr", None) or getattr(node, "arg", None) or getattr(node, "value", None)
        for statement in tried
        for node in _outside_availability_checks(statement)
    )
    return any(isinstance(name, str) and _GPU_WORDS.match(name) for name in names)


def _outside_availability_checks(root: ast.AST) -> Iterator[ast.AST]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.If | ast.IfExp) and callee(node.test) == "is_available":
            pending += node.orelse if isinstance(node.orelse, list) else [node.orelse]
        else:
            pending += ast.iter_child_nodes(node)


def statement_at(tree: ast.Module, line: int) -> ast.stmt | None:
    """Pythons disagree on which line of a long statement failed, but not on the statement."""
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    around = [s for s in statements if s.lineno <= line <= (s.end_lineno or s.lineno)]
    return around[-1] if around else None


def loop_at(tree: ast.Module, line: int) -> ast.stmt | None:
    """The outermost loop around a line."""
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While))
    return next((s for s in loops if s.lineno <= line <= (s.end_lineno or s.lineno)), None)


def possible_paths(tree: ast.Module) -> list[str]:
    """The script's string literals that could name a file."""
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = (value for value in values if isinstance(value, str) and 0 < len(value) < 250)
    return list(dict.fromkeys(text for text in texts if text.isprintable()))[:_MOST_PATHS]


def oldest_python(source: str, tree: ast.Module) -> Python:
    minor = max(_minors_needed(source, tree), default=OLDEST_PYTHON[1])
    while minor < _NEWEST_GRAMMAR:
        try:
            ast.parse(source, feature_version=(3, minor))
            break
        except SyntaxError:
            minor += 1
    return 3, minor


def _minors_needed(source: str, tree: ast.Module) -> Iterator[int]:
    """For what `feature_version` lets through."""
    lazy_annotations = False
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module="__future__", names=names):
                lazy_annotations |= any(alias.name == "annotations" for alias in names)
                yield 7 if lazy_annotations else 6
            case ast.JoinedStr() if re.search(r"[^=!<>]=\s*[}!:]", source):
                labels = (str(v.value) for v in node.values if isinstance(v, ast.Constant))
                asked = (label.rstrip() for label in labels if label.rstrip().endswith("="))
                yield 8 if any(_is_debug_field(label, source) for label in asked) else 6
        hint = getattr(node, "annotation", None) or getattr(node, "returns", None)
        for part in ast.walk(hint) if hint and not lazy_annotations else ():
            match part:
                case ast.Subscript(value=ast.Name(id=name)) if name in _GENERICS:
                    yield 9
                case ast.BinOp(op=ast.BitOr()):
                    yield 10


def _is_debug_field(label: str, source: str) -> bool:
    """f"{x=}" parses as the text "x=" and a field; only the source tells it from f"x={x}"."""
    return bool(re.search(re.escape(label[-2:]) + r"\s*[}!:]", source))
