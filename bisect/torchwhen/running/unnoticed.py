"""Failures of a script's threads and child processes, and whether the script expected them.

A library may start processes that are meant to fail, as inductor does to try a CPU's features. So
only those of multiprocessing count, and any others only if the script itself starts processes.
"""

import ast
import re
import signal
from collections.abc import Iterator

from torchwhen.cases.pasted.flow import callee, dotted
from torchwhen.running.code import Code, Frame, frames_in
from torchwhen.running.trace import FATAL, Event, Trace

_SIGNALS = {
    "Segmentation fault": signal.SIGSEGV,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Floating point exception": signal.SIGFPE,
    "Floating-point exception": signal.SIGFPE,
    "Illegal instruction": signal.SIGILL,
}
_SIGNAL = "|".join([*_SIGNALS, *(each.name for each in _SIGNALS.values())])
_SAYS_A_CHILD_CRASHED = re.compile(
    rf"(?:is killed by signal: |terminated with signal |died with <Signals\.)({_SIGNAL})"
)
# What a parent raises when all that it knows is that a child is gone.
_LOST_A_CHILD = re.compile(
    r"(CalledProcessError|ChildFailedError|ProcessExitedException|BrokenProcessPool|EOFError|Empty"
    r"|TimeoutError|BrokenPipeError|ConnectionResetError|BrokenBarrierError):"
    r"|.*(killed by signal|exited unexpectedly|terminated with (signal|exit code))"
)
_STARTS_PROCESSES = re.compile(r"\bsubprocess\b|\bos\.(system|popen|fork|spawn\w+)\(")
_RAISES_FOR_A_CHILD = re.compile(r"check_(call|output|returncode)|check\s*=\s*True")
_PARENT_RAISES = {"_worker_loop", "_wrap", "_process_worker"}  # DataLoader, spawn and executors
_WAITS_IN_VAIN = {"Empty", "EOFError", "TimeoutError"}
_NOT_ABOUT_CHILDREN = {"KeyboardInterrupt", "StopIteration", "ImportError", "ModuleNotFoundError"}
_ONLY_SHOWS = {"print", "write", "info", "debug", "warning", "error", "exit"}
_GIVES_A_STATUS = {"call", "wait", "poll", "waitpid", "getstatusoutput"}


def signal_in(message: str) -> signal.Signals | None:
    """The signal that killed a child, by its parent's exception."""
    found = _SAYS_A_CHILD_CRASHED.search(message)
    return (_SIGNALS.get(found[1]) or signal.Signals[found[1]]) if found else None


def crashed_child(trace: Trace) -> tuple[signal.Signals, str] | None:
    """The signal and the stacks of the first crash that counts."""
    for stacks in trace.others_stacks:
        if found := re.search(rf"{FATAL}: ({'|'.join(_SIGNALS)})", stacks):
            frames = frames_in(stacks)
            of_a_pool = any(file.endswith("/multiprocessing/process.py") for file, _, _ in frames)
            if _lost_a_child(trace) or _is_unexpected(trace.code, frames, of_a_pool):
                return _SIGNALS[found[1]], stacks
    return None


def failed_aside(trace: Trace) -> Event | None:
    """The first exception that counts, in a thread or a child. The script's own comes before it."""
    own, lost = trace.event("raised"), _lost_a_child(trace)
    if trace.status > 0 and not lost:
        return None
    code = trace.code
    for event in trace.everywhere("raised", "thread-raised", "child-raised"):
        frames = [(file, line, name) for file, line, name in event["frames"]]
        in_a_library = all(code.is_library(file) for file, _, _ in frames)
        if event is own or (event.get("background") and in_a_library):
            continue
        of_a_pool = event["event"] == "child-raised"
        if event["event"] == "thread-raised" or lost or _is_unexpected(code, frames, of_a_pool):
            return event
    return None


def _lost_a_child(trace: Trace) -> bool:
    """Whether the script's own failure is only that it noticed a child's."""
    if not (raised := trace.event("raised")) or trace.status <= 0:
        return False
    if _LOST_A_CHILD.match(f"{raised['type']}: {raised['message']}"):
        return True
    statement = trace.code.innermost_statement(raised["frames"])
    source = trace.code.script_source
    return bool(statement and any(_is_status(node, source) for node in ast.walk(statement)))


def _is_unexpected(code: Code, frames: list[Frame], of_a_pool: bool) -> bool:
    files = {*code.scripts, *(file for file, _, _ in frames if not code.is_library(file))}
    source = "\n".join(map(code.source, files))
    if not (of_a_pool or (code.scripts and _STARTS_PROCESSES.search(source))):
        return False
    nodes = [node for file in files for node in ast.walk(code.tree(file))]
    caught = set(_caught(nodes))
    raises = _RAISES_FOR_A_CHILD.search(source) or any(f[2] in _PARENT_RAISES for f in frames)
    handles = caught & _WAITS_IN_VAIN or (raises and caught - _NOT_ABOUT_CHILDREN)
    return not (handles or _acts_on_a_status(nodes, source))


def _caught(nodes: list[ast.AST]) -> Iterator[str]:
    """The names of the exceptions that the code is ready for."""
    for node in nodes:
        if isinstance(node, ast.ExceptHandler):
            kinds = node.type.elts if isinstance(node.type, ast.Tuple) else [node.type]
            yield from (dotted(k).rpartition(".")[2] if k else "BaseException" for k in kinds)
        elif re.match(r"raises|assertRaises|suppress", callee(node)):
            yield "Exception"


def _acts_on_a_status(nodes: list[ast.AST], source: str) -> bool:
    """Whether the code does more with a child's exit status than print it or keep it."""
    kept: set[str] = set()
    used: list[ast.AST] = []
    for statement in nodes:
        match statement:
            case ast.Assign(targets=[ast.Name() | ast.Tuple() as target], value=value) if (
                _is_status(value, source)
            ):
                kept |= {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
            case ast.Expr(value=value) if _is_status(value, source) or callee(value) in _ONLY_SHOWS:
                pass
            case ast.stmt():
                parts = ast.iter_child_nodes(statement)
                used += (n for p in parts if isinstance(p, ast.expr) for n in ast.walk(p))
    return any(_is_status(node, source) or getattr(node, "id", None) in kept for node in used)


def _is_status(node: ast.AST, source: str) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in ("exitcode", "returncode")
    if not isinstance(node, ast.Call) or not _STARTS_PROCESSES.search(source):
        return False
    return callee(node) in _GIVES_A_STATUS or dotted(node.func) == "os.system"
