"""Take statements out of a script for as long as it still shows the same."""

import ast
import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from torchwhen.analysis.cause.sides import OutOfTime
from torchwhen.cases.pasted.names import undefined

_PARTS: dict[type, tuple[str, ...]] = {ast.Dict: ("keys", "values"), ast.Call: ("keywords",)}
_MOST_PARTS = 10
_Body = list[ast.stmt]


def reduce(source: str, still_shows: Callable[[str], bool]) -> ast.Module | None:
    """What is left keeps its line numbers.

    None if the whole script does not show it. When time runs out, it is as far as it got.
    """
    tree = ast.parse(source)
    if not still_shows(best := ast.unparse(tree)):
        return None
    kept = copy.deepcopy(tree)

    def keeps(body: _Body, start: int, stop: int, new: _Body) -> bool:
        nonlocal best, kept
        old = body[:]
        body[start:stop] = new
        body[:] = body or [ast.Pass()]
        text = ast.unparse(tree)
        if len(text) < len(best) and not _lacks_names(text, best) and still_shows(text):
            best, kept = text, copy.deepcopy(tree)
            return True
        body[:] = old
        return False

    with suppress(OutOfTime):
        while True:
            before = best
            for body in _bodies(tree):
                _shorten(body, tree, keeps)
            if best == before:
                break
    return kept


def _shorten(
    body: _Body, tree: ast.Module, keeps: Callable[[_Body, int, int, _Body], bool]
) -> None:
    """Large runs of statements first, and from the end, since later ones use the earlier."""
    size = max(1, len(body) // 2)
    while size:
        for stop in range(len(body), 0, -size):
            keeps(body, max(0, stop - size), stop, [])
        size //= 2
    for at in range(len(body) - 1, -1, -1):
        while at < len(body) and any(keeps(body, at, at + 1, s) for s in _simpler(body[at])):
            pass
        # A function and its only call become the function's body.
        called = _called(body[at], tree) if at < len(body) else None
        if called and called in tree.body:
            position = tree.body.index(called)
            inner, called.body = called.body, [ast.Pass()]
            if keeps(body, at, at + 1, [s for s in inner if not isinstance(s, ast.Return)]):
                keeps(tree.body, position, position + 1, [])
                return
            called.body = inner


def _simpler(statement: ast.stmt) -> Iterator[_Body]:
    match statement:
        case ast.If() | ast.With() | ast.Try() | ast.While() | ast.For():
            yield statement.body
        case ast.Assign(value=ast.Call() as call) | ast.Return(value=ast.Call() as call):
            yield [ast.Expr(call)]
    if not hasattr(statement, "body"):
        yield from ([smaller] for smaller in _with_a_part_left_out(statement))


def _with_a_part_left_out(statement: ast.stmt) -> Iterator[ast.stmt]:
    """An item of a dictionary, or a keyword argument."""
    for at, node in enumerate(ast.walk(statement)):
        fields = _PARTS.get(type(node), ())
        for item in range(min(len(getattr(node, fields[0])), _MOST_PARTS)) if fields else ():
            smaller = copy.deepcopy(statement)
            twin = next(islice(ast.walk(smaller), at, None))
            for field in fields:
                del getattr(twin, field)[item]
            yield smaller


def _called(statement: ast.stmt, tree: ast.Module) -> ast.FunctionDef | None:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name))):
            defined = (node for node in tree.body if isinstance(node, ast.FunctionDef))
            return next((node for node in defined if node.name == name), None)
    return None


def _bodies(node: ast.AST) -> Iterator[_Body]:
    """Outermost first. Each is looked into only after the caller has shortened it."""
    for name in ("body", "orelse", "finalbody"):
        if isinstance(body := getattr(node, name, None), list) and body:
            yield body
            for statement in body[:]:
                yield from _bodies(statement)


def _lacks_names(text: str, before: str) -> bool:
    """A script that uses a name which is gone needs no run to be turned down."""
    return _undefined(text) > _undefined(before)


@functools.lru_cache(4)
def _undefined(text: str) -> set[str]:
    try:
        return {name.id for name in undefined(ast.parse(text))}
    except SyntaxError:
        return {""}
