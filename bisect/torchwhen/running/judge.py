"""A trace becomes an outcome, with the signature that tells one failure from another."""

import ast
import re
import signal
from dataclasses import replace

from packaging.version import Version

from torchwhen.cases.syntax import loop_at, statement_at
from torchwhen.releases.release import parse_release
from torchwhen.results import Sample
from torchwhen.running.attempt import Attempt
from torchwhen.running.job import Job
from torchwhen.running.lacks import what_is_lacking
from torchwhen.running.trace import Event, Trace
from torchwhen.text import duration, size

# Raise this when the same trace would be judged differently, so that stored attempts run again.
REVISION = 2
KILLED_FROM_OUTSIDE = "killed from outside"

_ALLOCATOR = re.compile(
    r"out of memory|can't allocate memory|Cannot allocate memory|not enough memory|bad_alloc"
    r"|Unable to allocate|_ALLOC_FAILED"
)
_CHECKS_RESULTS = re.compile(r"/(testing|unittest|_pytest)/|gradcheck\.py$|torchwhen_inside/")
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_SENDS_SIGNALS = re.compile(r"(kill(pg)?|raise_signal|terminate)\(")
_NOT_A_FAULT = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_Frames = list[tuple[str, int, str]]


def judge(trace: Trace, job: Job, release: Version) -> Attempt:
    if reason := _why_it_does_not_count(trace, release):
        return Attempt("unavailable", reason)
    measured = trace.event("measured")
    return replace(
        _outcome(trace, job),
        stdout=trace.stdout,
        stderr=trace.stderr,
        stdout_is_whole=trace.stdout_is_whole,
        sample=Sample.model_validate(measured) if measured and job.measured else None,
    )


def _why_it_does_not_count(trace: Trace, release: Version) -> str | None:
    if refusal := trace.event("cannot-run"):
        return str(refusal["reason"])
    if trace.stopped == "import":
        return "`import torch` did not finish"
    if not trace.event("started") and not trace.stopped:
        return f"Python did not start: {trace.stderr.strip()[-300:] or trace.status}"
    imported = trace.event("imported")
    if imported and parse_release(imported["version"]) != release:
        return f"its wheel says that it is torch {imported['version']}"
    if trace.status and "No space left on device" in trace.stderr:
        return "the disk is full"
    return None


def _outcome(trace: Trace, job: Job) -> Attempt:
    raised = trace.event("raised")
    if trace.stopped == "timeout":
        return _stopped(Attempt("timeout", f"over {duration(job.timeout)}"), trace, job)
    if trace.stopped == "memory":
        return _stopped(Attempt("oom", f"over {size(job.memory)}"), trace, job)
    if trace.status == -signal.SIGKILL and trace.killed_for_memory:
        return Attempt("oom", "killed by the kernel for lack of memory")
    if trace.status < 0:
        return _signalled(trace, job)
    if trace.status == 0:
        return Attempt("pass")
    if raised:
        return _raised(raised, trace, job)
    return Attempt("error", f"exit status {trace.status}", f"exit status {trace.status}")


def _signalled(trace: Trace, job: Job) -> Attempt:
    number = -trace.status
    name = next((s.name for s in signal.Signals if s == number), f"signal {number}")
    if number in _NOT_A_FAULT and not _SENDS_SIGNALS.search(job.case.source):
        return Attempt("unavailable", f"{KILLED_FROM_OUTSIDE} ({name})")
    if number == signal.SIGABRT and "std::bad_alloc" in trace.stderr[-500:]:
        return _stopped(Attempt("oom", "std::bad_alloc"), trace, job)
    return _stopped(Attempt("crash", name, name), trace, job)


def _stopped(attempt: Attempt, trace: Trace, job: Job) -> Attempt:
    """Add the place at which a signal found the script."""
    # A script that enables faulthandler itself sends the stacks to standard error.
    threads = (trace.stacks or trace.stderr.rpartition("Fatal Python error")[2]).split("\n\n")
    # Autograd's threads have no Python frames: then the thread that waits for them has the place.
    threads.sort(key=lambda text: (trace.script not in text, "Current thread" not in text))
    found = [(file, int(line), name) for file, line, name in _FRAME.findall(threads[0])]
    frames = [frame for frame in reversed(found) if "/torchwhen_inside/" not in frame[0]]
    placed = _placed(attempt, frames, trace, job)
    where = _where(placed) or (" at exit" if trace.event("finished") else "")
    shown = [frame for frame in frames if frame[0] != "<string>"]
    lines = job.case.source.split("\n")
    stack = "".join(
        f'  File "{file}", line {line}, in {name}\n'
        + (
            f"    {lines[line - 1].strip()}\n"
            if file == trace.script and line <= len(lines)
            else ""
        )
        for file, line, name in shown
    )
    heading = f"Stack at {attempt.detail} (most recent call last):\n"
    if attempt.outcome == "timeout":
        placed = replace(placed, lines=_up_to_the_first_loop(placed.lines, job))
    return replace(placed, detail=attempt.detail + where, stack=heading + stack if stack else "")


def _up_to_the_first_loop(lines: tuple[int, ...], job: Job) -> tuple[int, ...]:
    """Time runs out at any line of a loop that does not end."""
    for depth, line in enumerate(lines):
        if loop := loop_at(job.case.tree, line):
            return *lines[:depth], loop.lineno
    return lines


def _raised(raised: Event, trace: Trace, job: Job) -> Attempt:
    kind, message = raised["type"], raised["message"]
    frames: _Frames = [tuple(frame) for frame in raised["frames"]]
    deepest = frames[-1][0] if frames else trace.script
    # torch's own assertions guard its arguments; only a check of results makes a result wrong.
    checks = "/site-packages/" not in deepest or _CHECKS_RESULTS.search(deepest)
    if kind == "SystemExit":
        kind, message = f"exit status {trace.status}", "" if message.isdigit() else message
    if raised["assertion"] and checks:
        attempt = Attempt("wrong")
    elif kind in ("MemoryError", "OutOfMemoryError") or _ALLOCATOR.search(message):
        attempt = Attempt("oom")
    else:
        lacks = what_is_lacking(kind, message, frames, trace.script, job.case.source)
        attempt = Attempt("error", lacks=lacks)
    attempt = _placed(attempt, frames, trace, job)
    first_line = message.strip().split("\n")[0]
    gist = first_line if len(first_line) <= 160 else first_line[:157] + "..."
    detail = kind + _where(attempt) + (f": {gist}" if gist else "")
    return replace(attempt, detail=detail, cause=kind, message=message, stack=raised["stack"])


def _placed(attempt: Attempt, frames: _Frames, trace: Trace, job: Job) -> Attempt:
    own = list(dict.fromkeys((line, name) for file, line, name in frames if file == trace.script))
    statements = [s for line, _ in own if (s := statement_at(job.case.tree, line))]
    return replace(
        attempt,
        lines=tuple(dict.fromkeys(statement.lineno for statement in statements)),
        functions=tuple(dict.fromkeys(name for _, name in own if not name.startswith("<"))),
        importing=any(isinstance(s, ast.Import | ast.ImportFrom) for s in statements),
    )


def _where(attempt: Attempt) -> str:
    return f" at line {attempt.lines[-1]}" if attempt.lines else ""
