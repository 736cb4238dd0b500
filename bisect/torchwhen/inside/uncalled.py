"""Call a script's tests if nothing else does."""

import ast
import importlib.util
import inspect
import sys
from types import ModuleType
from typing import Any, List, NoReturn

from . import events, runners

_PYTESTS_FIXTURES = {"tmp_path", "tmpdir", "monkeypatch", "capsys", "capfd", "caplog", "recwarn"}
_FINDS_TESTS = {"globals", "getmembers"}  # a script's own little runner


def call_tests(script: ModuleType, source: str) -> None:
    """If the script, which has just run to its end, only defined its tests."""
    own = {
        name: value
        for name, value in vars(script).items()
        if (inspect.isfunction(value) or isinstance(value, type))
        and value.__module__ == script.__name__
    }
    functions = [f for name, f in own.items() if name.startswith("test_") and inspect.isfunction(f)]
    classes = [c for c in own.values() if isinstance(c, type) and _holds_tests(c)]
    names = {each.__name__ for each in functions} | {n for c in classes for n in _tests_of(c)}
    if not names or runners.started or _runs_itself(ast.parse(source), names):
        return
    fixtures = {name for function in functions for name in _required(function)}
    wants_pytest = "pytest" in sys.modules or (fixtures and fixtures <= _PYTESTS_FIXTURES)
    if wants_pytest:
        _run_with_pytest(str(script.__file__))
    else:
        _run_with_unittest([each for each in functions if not _required(each)], classes)
    if runners.failed:
        sys.exit(1)


def _tests_of(holder: type) -> List[str]:
    prefix = "test" if _is_unittest(holder) else "test_"
    return [n for n in dir(holder) if n.startswith(prefix) and callable(getattr(holder, n))]


def _is_unittest(holder: type) -> bool:
    return "unittest" in sys.modules and issubclass(holder, sys.modules["unittest"].TestCase)


def _holds_tests(holder: Any) -> bool:
    is_plain = holder.__name__.startswith("Test") and holder.__init__ is object.__init__
    return bool(is_plain or _is_unittest(holder)) and bool(_tests_of(holder))


def _required(function: Any) -> List[str]:
    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.default is p.empty]


def _runs_itself(tree: ast.Module, tests: Any) -> bool:
    """Whether it uses one of the tests, or is a program that has a test left over in it."""
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    guards = (n for n in tree.body if isinstance(n, ast.If) and "__name__" in ast.dump(n.test))
    return bool(_used([tree]) & (tests | _FINDS_TESTS) or _used(guards) & functions)


def _used(trees: Any) -> Any:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}


def _run_with_pytest(path: str) -> None:
    if not importlib.util.find_spec("pytest"):
        _cannot_run("its tests use pytest's fixtures; add --with pytest")
    pytest: Any = importlib.import_module("pytest")
    status = pytest.main([path, "-q", "-s", "-x", "-p", "no:cacheprovider", "--no-header"])
    if status and not runners.failed:
        _cannot_run("pytest ran none of its tests (exit status {})".format(int(status)))


def _run_with_unittest(functions: List[Any], classes: List[type]) -> None:
    import unittest

    suite = unittest.TestSuite(unittest.FunctionTestCase(_awaited(each)) for each in functions)
    for holder in classes:
        if issubclass(holder, unittest.TestCase):
            suite.addTest(unittest.defaultTestLoader.loadTestsFromTestCase(holder))
            continue
        for name in _tests_of(holder):
            suite.addTest(unittest.FunctionTestCase(_method_as_function(holder, name)))
    if suite.countTestCases():
        result = unittest.TextTestRunner(failfast=True).run(suite)
        if len(result.skipped) >= suite.countTestCases():
            _cannot_run("all of its tests were skipped: {}".format(result.skipped[0][1]))


def _awaited(function: Any) -> Any:
    if not inspect.iscoroutinefunction(function):
        return function
    import asyncio

    return lambda: asyncio.new_event_loop().run_until_complete(function())


def _method_as_function(holder: type, name: str) -> Any:
    """A test of a plain class, which is set up as pytest would."""

    def set_up(owner: Any, step: str, subject: Any) -> None:
        method = getattr(owner, step, None)
        if method:
            method(subject) if _required(method) else method()

    def test() -> None:
        set_up(holder, "setup_class", holder)
        instance = holder()
        method = getattr(instance, name)
        if not _required(method):
            set_up(instance, "setup_method", method)
            method()

    return test


def _cannot_run(reason: str) -> NoReturn:
    events.emit("cannot-run", reason=reason)
    sys.exit(1)
