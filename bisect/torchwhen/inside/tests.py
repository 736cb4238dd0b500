"""A pytest plugin that tells the host of each test as it starts and ends.

A report written at the end, such as JUnit XML, is lost when a test crashes.
"""

import os
from typing import Any, Dict, Generator, List

import pytest

from . import events, exceptions
from .events import emit

Wrapper = Generator[None, Any, None]

_JOB = events.job()
_ONLY, _DONE = set(_JOB["only"]), set(_JOB["done"])
_ONLY_FILES = {name.partition("::")[0] for name in _ONLY}
_PASSING_FOLDERS = [_JOB["folder"] + "/", os.path.expanduser("~") + "/", *_JOB["own_folders"]]
_SECRETS = [os.environ[name] for name in _JOB["secrets"] if os.environ.get(name)]
_KEPT_CHARACTERS = 4000

_reports: List[Any] = []  # of the test that is running


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Wrapper:
    emit("pytest")
    outcome = yield
    if outcome.excinfo and type(outcome.excinfo[1]).__name__ == "ConftestImportFailure":
        exceptions.report(exceptions.unwrapped(outcome.excinfo[1]))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Wrapper:
    """Every test runs, in this process, so that a crash has one test to blame."""
    config.option.maxfail, config.option.continue_on_collection_errors = 0, True
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    yield


@pytest.hookimpl(trylast=True)
def pytest_sessionstart() -> None:
    exceptions.catch_signals()  # pytest has taken them over


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Wrapper:
    name = _lasting(collector.nodeid)
    # Before pytest 8, a package is a kind of module.
    is_file = isinstance(collector, pytest.Module) and not isinstance(collector, pytest.Package)
    unwanted = name in _DONE or (_ONLY and name not in _ONLY_FILES)
    # pytest refuses to go on if a test that an argument names is not found.
    if is_file and unwanted and not any("::" in word for word in collector.config.args):
        collector.collect = list
    elif is_file:
        _start(name)
    outcome = yield
    report = outcome.get_result()
    if not report.passed:
        _attach(report, getattr(getattr(report, "call", None), "excinfo", None))
        emit("tested", id=name or ".", **_result([report]))
    elif is_file:
        emit("collected", id=name)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: List[Any]) -> None:
    wanted = (item for item in items if not _ONLY or _lasting(item.nodeid) in _ONLY)
    items[:] = [item for item in wanted if _lasting(item.nodeid) not in _DONE]
    emit("selected", count=len(items))


def pytest_runtest_logstart(nodeid: str) -> None:
    _reports.clear()
    _start(_lasting(nodeid))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: Any) -> Wrapper:
    outcome = yield
    _attach(outcome.get_result(), call.excinfo)


def pytest_runtest_logreport(report: Any) -> None:
    _reports.append(report)


def pytest_runtest_logfinish(nodeid: str) -> None:
    emit("tested", id=_lasting(nodeid), **_result(_reports))


def _lasting(nodeid: str) -> str:
    """A test's parameters may be paths in the scratch folder, which is another in each run."""
    for folder in _PASSING_FOLDERS:
        nodeid = nodeid.replace(folder, "").replace(ascii(folder)[1:-1], "")
    name, bracket, parameters = nodeid.partition("[")
    for secret in _SECRETS:  # hidden here, since the host names tests to us as we named them
        parameters = parameters.replace(secret, "<hidden>").replace(ascii(secret)[1:-1], "<hidden>")
    return name + bracket + parameters


def _start(name: str) -> None:
    exceptions.stacks().truncate(0)
    emit("test", id=name)


def _attach(report: Any, excinfo: Any) -> None:
    if report.failed and excinfo:
        report.torchwhen_raised = exceptions.describe(exceptions.unwrapped(excinfo.value))


def _result(reports: List[Any]) -> Dict[str, Any]:
    for report in reports:
        if report.failed:
            text = report.longreprtext
            raised = getattr(report, "torchwhen_raised", None)
            raised = raised or {"type": "Failed", "assertion": True, "message": text, "frames": []}
            return {
                "raised": dict(
                    raised,
                    assertion=raised["assertion"] or raised["type"] == "Failed",
                    stack=text[-_KEPT_CHARACTERS:],
                ),
                "stdout": report.capstdout[-_KEPT_CHARACTERS:],
                "stderr": report.capstderr[-_KEPT_CHARACTERS:],
            }
    for report in reports:
        if hasattr(report, "wasxfail") and report.skipped:
            return {"skipped": "it is expected to fail"}
        if report.skipped:
            why = report.longrepr[-1] if isinstance(report.longrepr, tuple) else ""
            return {"skipped": str(why).replace("Skipped: ", "", 1)[:200]}
    return {}
