"""Where a failure happened: the Python stack, and gdb's for a crash."""

import re
import shutil
from dataclasses import replace

from torchwhen.analysis.row import Row, Search
from torchwhen.model.attempt import Attempt
from torchwhen.model.results import Verdict
from torchwhen.search.history import Answer

_OPERATOR = re.compile(r"at::_ops::|torch::autograd::|at::native::\w+\(")


def add(search: Search, verdict: Verdict) -> Verdict:
    stack, backtrace = _stacks(search.row, search.answer)
    return verdict.having(stack=stack or verdict.stack, backtrace=backtrace)


def _stacks(row: Row, answer: Answer) -> tuple[str, str]:
    """From a failing release at a boundary."""
    if not (followed := answer.followed):
        return "", ""
    sides = [side for edge in answer.boundaries for side in (edge.after, edge.before)]
    near = *sides, *row.history.tried[::-1]
    position = next(p for p in near if row.typical(p, followed).outcome == followed.outcome)
    attempt = row.typical(position, followed)
    has_gdb = row.job.runner == "docker" or shutil.which("gdb")
    if attempt.outcome != "crash" or row.job.case.command or not has_gdb:
        return attempt.stack, ""
    debugged = replace(row.job, debugged=True, metric="outcome", timeout=row.job.timeout + 120)
    for number in range(5 if row.history.passed(position) else 1):
        if frames := _native_frames(row.attempt_as(debugged, position, number)):
            return attempt.stack, f"On {row.names[position]}:\n{frames}"
    return attempt.stack, ""


def _native_frames(attempt: Attempt) -> str:
    """An OpenMP worker's frames name no operator. The main thread that waits for it does."""
    threads = attempt.stdout.split("THREADS\n")
    named = next((text for text in threads if _OPERATOR.search(text)), threads[0])
    frames = re.findall(r"(?m)^(#\d+ +)(?:0x[0-9a-f]+ in )?(.*)", named)
    return "".join(f"{number}{_brief(frame)}\n" for number, frame in frames)


def _brief(frame: str) -> str:
    """C++ templates make one frame run to thousands of characters."""
    function, _, library = frame.partition(" from ")
    function = function.removesuffix(" ()")
    short = function if len(function) <= 140 else function[:137] + "..."
    return short + (f" in {library.rpartition('/')[2]}" if library else "")
