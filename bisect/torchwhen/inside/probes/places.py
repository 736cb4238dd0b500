"""Where in the program a call is made, in words that are the same on every release."""

import ast
import bisect
import functools
import os
import sys
import tokenize
from types import FrameType
from typing import Any, Dict, Iterator, List, Optional, Tuple

from .. import events

_OURS = __package__.partition(".")[0]
_MODULE_CALLS = ("__call__", "_call_impl", "_wrapped_call_impl", "forward")


def is_torchs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("torch", _OURS)


def outwards(frame: Optional[FrameType]) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


@functools.lru_cache(None)
def users_name(file: str) -> Optional[str]:
    """What to call a file of the user's; nothing for the script, and None for any other's."""
    job = events.job()
    if file == job["path"] and not job["command"]:
        return ""
    path = os.path.abspath(file)
    if file.startswith("<") or "/site-packages/" in path:
        return None
    return os.path.relpath(path, job["folder"]) if path.startswith(job["folder"] + "/") else None


@functools.lru_cache(None)
def _statement_lines(file: str) -> List[int]:
    try:
        with tokenize.open(file) as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return []
    return sorted({node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)})


def statement_line(file: str, line: int) -> int:
    """Pythons disagree on the line of a call that spans several, but not on its statement's."""
    lines = _statement_lines(file)
    position = bisect.bisect_right(lines, line)
    return lines[position - 1] if position else line


def key_of(caller: FrameType) -> str:
    file, line = caller.f_code.co_filename, caller.f_lineno
    if users_name(file) is None:  # parsing a large library would cost more than its calls
        return "{}:{}".format(caller.f_globals.get("__name__"), caller.f_code.co_name)
    return "{}:{}".format(users_name(file), statement_line(file, line))


def describe(stack: List[Tuple[FrameType, int]]) -> Dict[str, Any]:
    """The user's line, and how torch was entered. `stack` has frames and lines, innermost first."""
    found: Dict[str, Any] = {"file": "", "line": None, "entry": ""}
    for frame, line in stack:
        file = frame.f_code.co_filename
        if users_name(file) is not None:
            exact = sys.version_info >= (3, 8)
            found.update(file=users_name(file), line=line if exact else statement_line(file, line))
            break
    beneath: List[FrameType] = []
    for frame, _ in stack:
        if not is_torchs(frame):
            break
        if not frame.f_globals["__name__"].startswith(_OURS):
            beneath.insert(0, frame)
    entry = next(filter(None, map(_public_name, beneath)), "")
    in_a_module = bool(beneath) and beneath[0].f_code.co_name in _MODULE_CALLS
    return dict(found, entry=entry, in_a_module=in_a_module)


def _first_argument(frame: FrameType) -> Any:
    code = frame.f_code
    return frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None


def _public_name(frame: FrameType) -> str:
    """Such as torch.distributions.Poisson; nothing for a decorator or a helper."""
    name, owner = frame.f_code.co_name, _first_argument(frame)
    if owner is None:
        function = frame.f_globals.get(name)
        is_public = function is not None and not name.startswith("_")
        return _shortest_path(frame.f_globals["__name__"], name) if is_public else ""
    torchs = (each for each in type(owner).__mro__ if each.__module__.split(".")[0] == "torch")
    kind = next(torchs, None)
    if kind is None or not hasattr(kind, name) or (name[0] == "_" and name[-1] != "_"):
        return ""
    path = _shortest_path(kind.__module__, kind.__name__)
    return path if name in ("__init__", *_MODULE_CALLS) else path + "." + name


def _shortest_path(module: str, name: str) -> str:
    def held_by(path: str) -> Any:
        value = getattr(sys.modules.get(path), "__dict__", {}).get(name)
        return getattr(value, "__wrapped__", value)

    parts = module.split(".")
    paths = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next(path for path in paths if held_by(path) is held_by(module)) + "." + name


def module_at(frames: List[FrameType]) -> Dict[str, str]:
    """The innermost running module, by its name in the outermost that holds it."""
    running = [_first_argument(frame) for frame in frames if frame.f_code.co_name == "forward"]
    modules = [each for each in running if isinstance(each, sys.modules["torch"].nn.Module)]
    for outer in reversed(modules):
        for name, module in outer.named_modules():
            if module is modules[0]:
                return {"module": name}
    return {}
