"""A trace becomes an outcome, with the signature that tells one failure from another."""

import ast
import re
import signal
from dataclasses import replace

from packaging.version import Version

from torchwhen.cases.syntax import loop_at, statement_at
from torchwhen.common.text import duration, size
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.metrics import Sample
from torchwhen.model.release import parse_release
from torchwhen.model.timings import printed_number, printed_seconds
from torchwhen.running.code import Code, Frame, frames_in
from torchwhen.running.lacks import what_is_lacking
from torchwhen.running.trace import FATAL, Event, Trace
from torchwhen.running.unnoticed import crashed_child, failed_aside, signal_in

# Raise this when the same trace would be judged differently, so that stored attempts run again.
REVISION = 3

_ALLOCATOR = re.compile(
    r"out of memory|can't allocate memory|Cannot allocate memory|not enough memory|bad_alloc"
    r"|Unable to allocate|_ALLOC_FAILED"
)
_CHECKS_RESULTS = re.compile(r"/(testing|unittest|_pytest)/|gradcheck\.py$")
_OUR_FRAMES = re.compile(r"/(torchwhen_inside|_pytest|pluggy)/|^<string>$")
_SENDS_SIGNALS = re.compile(r"(kill(pg)?|raise_signal|terminate)\(")
_NOT_A_FAULT = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
CANNOT_TELL = 125  # as for `git bisect run`


def judge(trace: Trace, job: Job, release: Version) -> Attempt:
    if reason := _why_it_does_not_count(trace, job, release):
        return Attempt("unavailable", reason)
    return replace(
        _outcome(trace, job),
        stdout=trace.stdout,
        stderr=trace.stderr,
        stdout_is_whole=trace.stdout_is_whole,
        seeded=tuple(sorted({event["name"] for event in trace.everywhere("seeded")})),
        sample=_sample(trace, job) if job.measured else None,
    )


def _sample(trace: Trace, job: Job) -> Sample | None:
    if not (measured := trace.event("measured")):
        return None
    sample = Sample.model_validate(measured)
    if not job.number:
        return sample
    if (seconds := printed_seconds(job.number, trace.stdout)) is None:
        return None
    if job.metric == "time":
        return sample.having(seconds=seconds)
    return sample.having(number=printed_number(job.number, trace.stdout))


def _why_it_does_not_count(trace: Trace, job: Job, release: Version) -> str | None:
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
    if job.case.command and trace.status == CANNOT_TELL:
        return f"the command cannot tell (exit status {CANNOT_TELL})"
    if job.case.command and not (trace.event("importing") or trace.event("pytest")):
        # It may have run some other environment's Python, and so some other torch.
        return f"the command ended without importing this torch ({_outcome(trace, job)})"
    return None


def _outcome(trace: Trace, job: Job) -> Attempt:
    """A child's failure comes first where it is all that went wrong, or the cause of the rest."""
    ending = _ending(trace, job)
    was_cut_down = trace.status < 0 and ending.outcome != "timeout"
    if was_cut_down or ending.outcome == "oom" or job.case.pytest_at:
        return ending
    if crash := crashed_child(trace):
        name, stacks = crash[0].name, crash[1]
        child = replace(trace, stacks=stacks, events=[])
        found = _stopped(Attempt("crash", name, name), child)
        return replace(found, detail=f"{found.detail} in a child process")
    if raised := failed_aside(trace):
        place = "a thread" if raised["event"] == "thread-raised" else "a child process"
        return judge_exception(raised, trace, f" in {place}")
    return ending


def _ending(trace: Trace, job: Job) -> Attempt:
    raised = trace.event("raised")
    if trace.stopped == "timeout":
        return _stopped(Attempt("timeout", f"over {duration(job.timeout)}"), trace)
    if trace.stopped == "memory":
        return _stopped(Attempt("oom", f"over {size(job.memory)}"), trace)
    if trace.status == -signal.SIGKILL and trace.killed_for_memory:
        return Attempt("oom", "killed by the kernel for lack of memory")
    if trace.status < 0:
        return _signalled(trace, job)
    if job.case.command and trace.status > 128 and FATAL in trace.stacks:
        return _signalled(replace(trace, status=128 - trace.status), job)  # as a shell reports it
    # A script that runs its own tests may exit with 0 though one of them failed.
    if trace.status == 0 and (job.case.command or not raised):
        return Attempt("pass")
    if raised:
        return judge_exception(raised, trace)
    return Attempt("error", f"exit status {trace.status}", f"exit status {trace.status}")


def _signalled(trace: Trace, job: Job) -> Attempt:
    number = -trace.status
    name = next((s.name for s in signal.Signals if s == number), f"signal {number}")
    if number in _NOT_A_FAULT and not _SENDS_SIGNALS.search(job.case.source):
        return Attempt("unavailable", f"killed from outside ({name})", excuse="killed")
    if number == signal.SIGABRT and "std::bad_alloc" in trace.stderr[-500:]:
        return _stopped(Attempt("oom", "std::bad_alloc"), trace)
    return _stopped(Attempt("crash", name, name), trace)


def _stopped(attempt: Attempt, trace: Trace) -> Attempt:
    """Add the place at which a signal found the script."""
    # A script that enables faulthandler itself sends the stacks to standard error.
    dump, code = (trace.stacks or trace.stderr).rpartition(FATAL)[2], trace.code
    threads = [("Current thread" in text, frames_in(text)) for text in dump.split("\n\n")]
    # Autograd's threads have no Python frames: then the thread that waits for them has the place.
    _, found = max(threads, key=lambda each: (any(code.owns(f[0]) for f in each[1]), each[0]))
    frames = [f for f in found[::-1] if not _OUR_FRAMES.search(f[0])]
    placed, where = _placed(attempt, frames, code)
    stack = "".join(
        f'  File "{file}", line {line}, in {name}\n' + _quoted(code, file, line)
        for file, line, name in frames
    )
    heading = f"Stack at {attempt.detail} (most recent call last):\n"
    if attempt.outcome == "timeout":
        placed = replace(placed, lines=_up_to_the_first_loop(frames, code) or placed.lines)
    detail = attempt.detail + (where or (" at exit" if trace.event("finished") else ""))
    return replace(placed, detail=detail, stack=heading + stack if stack else "")


def _quoted(code: Code, file: str, line: int) -> str:
    lines = code.source(file).split("\n") if code.owns(file) else []
    return f"    {lines[line - 1].strip()}\n" if line <= len(lines) else ""


def _up_to_the_first_loop(frames: list[Frame], code: Code) -> tuple[int, ...]:
    """Time runs out at any line of a loop that does not end."""
    for depth, (file, line, _) in enumerate(frames):
        if code.owns(file) and (loop := loop_at(code.tree(file), line)):
            return *_placed(Attempt("timeout"), frames[:depth], code)[0].lines, loop.lineno
    return ()


def judge_exception(raised: Event, trace: Trace, aside: str = "") -> Attempt:
    """`aside` says where it was raised, if not in the script's main thread."""
    kind, message = raised["type"], raised["message"]
    frames: list[Frame] = [tuple(frame) for frame in raised["frames"]]
    deepest = frames[-1][0] if frames else ""
    # torch's own assertions guard its arguments; only a check of results makes a result wrong.
    checks = not trace.code.is_installed(deepest) or _CHECKS_RESULTS.search(deepest)
    if kind == "SystemExit":
        kind, message = f"exit status {trace.status}", "" if message.isdigit() else message
    if raised["assertion"] and checks:
        attempt = Attempt("wrong")
    elif killer := signal_in(message):
        attempt, kind = Attempt("crash"), killer.name
    elif kind in ("MemoryError", "OutOfMemoryError") or _ALLOCATOR.search(message):
        attempt = Attempt("oom")
    else:
        lacks, lacking = what_is_lacking(raised, trace)
        attempt = Attempt("error", lacks=lacks, lacking=lacking)
    attempt, where = _placed(attempt, frames, trace.code)
    first_line = message.strip().split("\n")[0]
    gist = first_line if len(first_line) <= 160 else first_line[:157] + "..."
    detail = kind + where + aside + (f": {gist}" if gist else "")
    return replace(attempt, detail=detail, cause=kind, message=message, stack=raised["stack"])


def _placed(attempt: Attempt, frames: list[Frame], code: Code) -> tuple[Attempt, str]:
    """With the user's statements on the stack, and words for the innermost."""
    own = [frame for frame in dict.fromkeys(frames) if code.owns(frame[0])]
    found = [(file, s) for file, line, _ in own if (s := statement_at(code.tree(file), line))]
    places = list(dict.fromkeys((code.name(file), s.lineno) for file, s in found))
    placed = replace(
        attempt,
        lines=tuple(line for _, line in places),
        functions=tuple(dict.fromkeys(name for _, _, name in own if not name.startswith("<"))),
        importing=any(isinstance(s, ast.Import | ast.ImportFrom) for _, s in found),
    )
    for file, line in places[-1:]:
        return placed, f" at {file}:{line}" if file else f" at line {line}"
    return placed, ""
