"""Report the first test that unittest or pytest fails, where a script runs them itself."""

import functools
from typing import Any, List

from . import events, exceptions
from .imports import after_import

started: List[str] = []
failed: List[BaseException] = []


def install() -> None:
    """A runner exits in the same way whatever failed, and may not exit at all."""
    after_import("unittest.result", _watch_unittest)
    after_import("pytest", _watch_pytest)


def _note_failure(error: BaseException) -> None:
    if not failed:
        failed.append(error)
        exceptions.report(error)


def _watch_unittest(module: Any) -> None:
    def watch(name: str) -> None:
        original = getattr(module.TestResult, name)

        def watched(self: Any, *args: Any) -> Any:
            if name == "startTest":
                started[:] = ["unittest"]
            elif args[-1]:
                _note_failure(args[-1][1])
            return original(self, *args)

        setattr(module.TestResult, name, watched)

    for name in ("startTest", "addError", "addFailure", "addSubTest"):
        watch(name)


class _Plugin:
    def pytest_exception_interact(self, call: Any) -> None:
        _note_failure(exceptions.unwrapped(call.excinfo.value))


def _watch_pytest(pytest: Any) -> None:
    main = pytest.main

    @functools.wraps(main)
    def watched(args: Any = None, plugins: Any = None) -> Any:
        started[:] = ["pytest"]
        return main(args, [*(plugins or ()), _Plugin()])

    if not events.job()["command"]:  # a command's tests have inside/tests.py
        pytest.main = watched
