"""A run of pytest becomes an attempt for each test."""

from dataclasses import replace

from torchwhen.model.attempt import SESSION, Attempt
from torchwhen.model.results import SKIPPED
from torchwhen.running.judge import judge_exception
from torchwhen.running.trace import Event, Trace

_SHARED_STACK_CHARACTERS = 600
_TESTS_FAILED, _USAGE_ERROR, _NO_TESTS = 1, 4, 5


def judge_suite(whole: Attempt, trace: Trace, *, chosen: bool) -> tuple[Attempt, str | None]:
    """`whole` is the run judged as a command, and `chosen` says that it ran only some tests.

    Also returns the test that ended the run early, if one did.
    """
    if not whole.ran:
        return whole, None
    tests, running = {}, None
    for event in trace.events:
        if event["event"] == "test":
            running = event["id"]
        elif event["event"] == "collected":
            running = None
        elif event["event"] == "tested":
            tests[event["id"]], running = _judge_test(event, trace), None
    session = ending = replace(whole, stdout="", stderr="", sample=None)
    explained = trace.status == _TESTS_FAILED and any(test.failed for test in tests.values())
    if running and whole.failed:
        tests[running], session = ending, Attempt("pass")
    elif running:
        tests[running] = Attempt("error", "it ended pytest early", "exit status 0")
    elif not trace.stopped and (explained or (trace.status == _NO_TESTS and (tests or chosen))):
        session = Attempt("pass")
    elif trace.status == _NO_TESTS:
        return Attempt("unavailable", "pytest found no tests"), None
    elif trace.status == _USAGE_ERROR and not (tests or trace.event("raised")):
        complaints = [line for line in trace.stderr.splitlines() if "error:" in line.lower()]
        return Attempt("unavailable", f"pytest refused to run: {' '.join(complaints)[:300]}"), None
    return summed_up(whole, tests | {SESSION: session}), running


def summed_up(whole: Attempt, tests: dict[str, Attempt]) -> Attempt:
    name, first = next(((n, t) for n, t in tests.items() if t.failed), (SESSION, Attempt("pass")))
    return replace(
        first,
        detail=f"{first.detail} ({name})" if name else first.detail,
        stdout=whole.stdout,
        stderr=whole.stderr,
        stdout_is_whole=whole.stdout_is_whole,
        seeded=whole.seeded,
        sample=whole.sample,
        setup=whole.setup,
        date=whole.date,
        wrote=whole.wrote,
        tests=tests,
    )


def attempt_of(test: str, suite: Attempt) -> Attempt:
    """One test's part in an attempt. If its file or the session failed, so did it."""
    if not suite.tests:
        return suite
    found = suite.tests.get(test) or next(
        (suite.tests[name] for name in holders(test) if name in suite.tests), None
    )
    if not found or (test not in suite.tests and found.outcome == "pass"):
        found = _skipped("pytest did not collect it")
    if test not in suite.tests:  # a thousand tests may share it
        found = replace(found, stack=found.stack[-_SHARED_STACK_CHARACTERS:], stdout="", stderr="")
    return replace(found, setup=suite.setup, date=suite.date)


def holders(test: str) -> list[str]:
    """What a test is collected from: its class, its file, its folders and the session."""
    ends = (end for end in range(len(test) - 1, 0, -1) if test.startswith(("::", "/"), end))
    return [*(test[:end] for end in ends), ".", SESSION]


def _skipped(reason: str) -> Attempt:
    return Attempt("unavailable", f"{SKIPPED}: {reason}" if reason else SKIPPED, excuse="skipped")


def _judge_test(event: Event, trace: Trace) -> Attempt:
    if "skipped" in event:
        return _skipped(event["skipped"])
    if "raised" not in event:
        return Attempt("pass")
    failure = judge_exception(event["raised"], trace)
    return replace(failure, stdout=event["stdout"], stderr=event["stderr"])
