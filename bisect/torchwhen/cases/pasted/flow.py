"""What a script is certain to evaluate. A refusal may rest only on that."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

_EXITS = {"exit", "quit", "_exit", "abort", "skip", "execv", "execve"}
# Any other context manager might swallow an exception, or fake a device.
_PLAIN_CONTEXTS = {"no_grad", "enable_grad", "inference_mode", "autocast", "open"}


def dotted(node: ast.AST) -> str:
    """The text of `a.b.c`; it starts with a dot when `a` is not a plain name."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def callee(node: ast.AST) -> str:
    """The last part of the name that `node` calls, if it is a call."""
    return dotted(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def bindings(tree: ast.AST) -> Counter[str]:
    """How often each name is bound, in any scope."""
    counts: Counter[str] = Counter()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                counts[name] += 1
            case ast.alias():
                counts[node.asname or node.name.partition(".")[0]] += 1
            case ast.AST(name=str(name)):  # type: ignore[misc]
                counts[name] += 1
    return counts


def certain(tree: ast.Module) -> Iterator[ast.expr]:
    """The expressions that every run reaches unless it fails first, in order."""
    return _Walk(tree).block([*tree.body, ast.Expr(ast.Call(ast.Name("kernel"), [], []))])


class _Walk:
    def __init__(self, tree: ast.Module) -> None:
        counts = bindings(tree)
        self.ended = False
        self.exits = set(_EXITS)
        self.bodies: dict[str, list[ast.stmt]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and self._may_exit(node):
                self.exits.add(node.name)
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and counts[node.name] == 1:
                lazy = _contains(node, ast.Yield, ast.YieldFrom)
                if not node.decorator_list and not lazy:
                    self.bodies[node.name] = node.body

    def block(self, body: Iterable[ast.stmt]) -> Iterator[ast.expr]:
        for statement in body:
            if self.ended:
                return
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                continue
            yield from self._statement(statement)
            self.ended |= self._may_exit(statement)
            if _contains(statement, ast.Return, ast.Break, ast.Continue):
                return

    def _statement(self, node: ast.stmt) -> Iterator[ast.expr]:
        match node:
            case ast.If(test=test) | ast.While(test=test) | ast.Assert(test=test):
                yield from self._expression(test)
                if isinstance(node, ast.If) and ast.unparse(test) == "__name__ == '__main__'":
                    yield from self.block(node.body)
            case ast.For():
                yield from self._expression(node.iter)
                if _has_items(node.iter):
                    yield from self.block(node.body)
            case ast.With():
                yield from self._expression(node.items[0].context_expr)
                if all(callee(item.context_expr) in _PLAIN_CONTEXTS for item in node.items):
                    yield from self.block(node.body)
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Expr() | ast.Return():
                targets = node.targets if isinstance(node, ast.Assign) else []
                for part in filter(None, [node.value, *targets]):
                    yield from self._expression(part)

    def _expression(self, node: ast.AST) -> Iterator[ast.expr]:
        children: Iterable[ast.AST]
        match node:
            case ast.Lambda():
                children = []
            case ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]):
                children = [first]
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                children = [node.generators[0].iter]
            case _:
                children = ast.iter_child_nodes(node)
        for child in children:
            yield from self._expression(child)
        if isinstance(node, ast.expr) and not self.ended:
            yield node
        if isinstance(node, ast.Call):  # once a function, so that recursion ends
            yield from self.block(self.bodies.pop(dotted(node.func), []))

    def _may_exit(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Raise) or callee(n) in self.exits for n in ast.walk(node))


def _contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


def _has_items(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="range"), args=[ast.Constant(value=int(count))]):
            return count > 0
        case ast.List(elts=[first, *_]) | ast.Tuple(elts=[first, *_]):
            return not isinstance(first, ast.Starred)
    return False
