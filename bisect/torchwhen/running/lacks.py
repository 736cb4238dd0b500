"""Tell an exception that says "this is not here" from one that is a bug."""

import ast
import builtins
import re
from pathlib import PurePath
from typing import Any

from torchwhen.cases.pasted.flow import callee, dotted
from torchwhen.model.attempt import Lack
from torchwhen.running.code import Code, Frame
from torchwhen.running.trace import Event, Trace

# Raised where the script calls torch. Deeper down, the same words are torch's own mistake.
_AT_THE_CALL = {
    "ImportError": r"cannot import name",
    "TypeError": (
        r"unexpected keyword|invalid combination of arguments|takes (no|\d|from|exactly|at most)"
        r"|missing \d+ required|argument '\w+' (\(position \d+\) )?must be|invalid keyword"
        r"|incompatible (function|constructor) arguments|object is not callable"
    ),
}
_ANYWHERE = re.compile(
    r"not implemented for (type )?['\"\w]|not supported on \w+Type|is not implemented for"
    r"|Expected one of cpu|Unknown builtin op|No such operator|Could not run '\w+::"
    r"|is now removed|has been removed|not yet (implemented|supported)"
)
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_PASSES_THROUGH = {"__getattr__", "wrapper", "wrapped", "decorate_context", "fn", "inner"}
# Where torch now returns a tensor or a named tuple, releases before this returned plain values.
_PLAIN_RESULTS = {"float": (0, 4), "int": (0, 4), "bool": (0, 4), "tuple": (1, 5)}

_UNSET = (
    r"environment variable (\w+) expected, but not set",
    r"failed to read the (\w+) environmental variable",
    r"\b(rank|world_size) is not set but it is required",
)
_NO_FOLDER = (
    r"Parent directory (.+) does not exist",
    r"Cannot save file into a non-existent directory: '(.+)'",
)
_NO_FILE = (
    r"No such file or directory: b?['\"]?([^'\"\n]+)",
    r"No such file: '(.+)'",
    r"The provided filename (.+) does not exist",
    r"open file failed(?: because of errno 2 .*)?, file path: (\S+)",
    r"(?:unable to|could not) open file <?([^\s>]+)>?(?: in read-only mode(?!: [^N])|$)",
    r"File (.+) cannot be opened",
    r"File b?'?([^'\n]+)'? does not exist",
    r"name = '(.+)', errno = 2,",
    r"^(?:\S+: )?(\S+): cannot open shared object file: No such file",
    r"^(\S+) not found\.$",
    r"^(Dataset) not found",
)
_SAVES = re.compile(r"save|export|dump|^to_|write|mkdir|Writer")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/usr")


def what_is_lacking(raised: Event, trace: Trace) -> tuple[Lack | None, str]:
    """The kind of thing that is missing, and its name."""
    kind, message, code = raised["type"], raised["message"], trace.code
    frames: list[Frame] = raised["frames"]
    callers = [file for file, _, function in frames if function not in _PASSES_THROUGH]
    at_the_call = not callers or not code.is_torch(callers[-1])
    if module := _MISSING_MODULE.match(message):
        if "." in module[1]:
            return ("api", module[1]) if at_the_call else (None, "")
        return "dependency" if callers and code.is_installed(callers[-1]) else "package", module[1]
    if kind == "NameError" and frames and code.owns(frames[-1][0]):
        return "name", ""
    if name := _unset_variable(raised, code):
        return "variable", name
    if found := _missing_path(raised, trace):
        return found
    # Old constructors hand **kwargs down, so the complaint comes from deep inside.
    source = next((code.source(file) for file, _, _ in frames[::-1] if code.owns(file)), "")
    keyword = re.search(r"unexpected keyword argument ['\"](\w+)", message)
    passed_down = keyword and re.search(rf"\b{keyword[1]}\s*=", source)
    if kind.endswith("AttributeError"):
        is_api = at_the_call and _lacks_the_attribute(raised, trace)
    else:
        wording = _AT_THE_CALL.get(kind)
        is_api = bool((at_the_call or passed_down) and wording and re.search(wording, message))
    return "api" if is_api or _ANYWHERE.search(message) else None, ""


def _lacks_the_attribute(raised: Event, trace: Trace) -> bool:
    """Whether this release lacks the name. An object that lost it, or is None, shows a bug."""
    message, code = raised["message"], trace.code
    files = {*code.scripts, *(f for f, _, _ in raised["frames"] if not code.is_library(f))}
    trees = [code.tree(file) for file in files]
    if not (found := raised.get("attribute")):
        if message.isidentifier():  # all that an old Variable says
            return not any(_sets(tree, message, on_a_tensor=True) for tree in trees)
        return "has no attribute" in message and "partially initialized" not in message
    owner, name = found["owner"], found["name"]
    if found["lost"] or any(_sets(tree, name, on_a_tensor=found["tensor"]) for tree in trees):
        return False
    if owner == "NoneType":
        return False
    if isinstance(builtin := getattr(builtins, owner, None), type):
        version = (trace.event("imported") or {}).get("version", "")
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        # A newer Python, such as this one, may have what the release's Python lacks.
        return hasattr(builtin, name) or release < _PLAIN_RESULTS.get(owner, ())
    return bool(set(found["modules"]) != {"__main__", "builtins"})


def _sets(tree: ast.Module, name: str, *, on_a_tensor: bool) -> bool:
    """Whether the user's code gives something this attribute.

    A model's own `self.T` or `self.dtype` says nothing of a tensor's.
    """
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    while pending:
        node, self_counts = pending.pop()
        match node:
            case ast.ClassDef(bases=bases, body=body):
                is_a_tensor = re.search("Tensor|Parameter|Variable", " ".join(map(dotted, bases)))
                self_counts = bool(is_a_tensor) or not on_a_tensor
                if self_counts and any(getattr(each, "name", None) == name for each in body):
                    return True
            case ast.Attribute(ctx=ast.Store(), value=owner) if node.attr == name:
                if self_counts or dotted(owner) != "self":
                    return True
            case ast.Call(args=args) if re.match("setattr|register_|add_module", callee(node)):
                names_it = any(getattr(argument, "value", None) == name for argument in args[:2])
                if names_it and (callee(node) == "setattr" or not on_a_tensor):
                    return True
        pending += ((child, self_counts) for child in ast.iter_child_nodes(node))
    return False


def _first_match(wordings: tuple[str, ...], message: str) -> str | None:
    return next((found[1] for each in wordings if (found := re.search(each, message))), None)


def _unset_variable(raised: Event, code: Code) -> str | None:
    kind, message, frames = raised["type"], raised["message"], raised["frames"]
    if kind == "KeyError" and frames and frames[-1][2] == "__getitem__":
        in_environ = frames[-1][0] == "<frozen os>" or frames[-1][0].endswith("/os.py")
        return str(message).strip("'") if in_environ else None
    if kind == "TypeError" and "NoneType" in message:  # as from int(os.getenv("RANK"))
        for node in ast.walk(code.innermost_statement(frames) or ast.Pass()):
            match node:
                case ast.Call(func=reader, args=[ast.Constant(value=str(name))], keywords=[]):
                    is_set = name in raised["variables"]
                    if dotted(reader).endswith(("getenv", "environ.get")) and not is_set:
                        return name
    name_as_said = _first_match(_UNSET, message)
    return name_as_said and name_as_said.upper()


def _missing_path(raised: Event, trace: Trace) -> tuple[Lack, str] | None:
    folder = _first_match(_NO_FOLDER, raised["message"])
    if not (path := folder or _first_match(_NO_FILE, raised["message"])):
        return None
    # A file that torch keeps for itself, in its package or a temporary folder, is its own affair.
    ours = (*_SYSTEM_FOLDERS, *(trace.event("started") or {}).get("folders", ()))
    is_ours = trace.code.is_library(path) or any(map(PurePath(path).is_relative_to, ours))
    is_a_library = re.fullmatch(r"lib[^/]+\.so[.\d]*", path)
    if (is_ours or is_a_library) and path not in trace.code.script_source:
        return None
    statement = trace.code.innermost_statement(raised["frames"])
    parent = str(PurePath(path).parent)
    if not folder and parent != "." and statement and _saves(statement):
        folder = parent
    return ("folder", folder) if folder else ("file", path)


def _saves(statement: ast.stmt) -> bool:
    parts: list[Any] = statement.items if isinstance(statement, ast.With) else [statement]
    calls = [node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call)]
    if any(re.search("load|read", callee(call)) for call in calls):
        return False
    opens = [call for call in calls if callee(call) in ("open", "File")]
    modes = (str(getattr(node, "value", "")) for call in opens for node in ast.walk(call))
    return any(_SAVES.search(callee(call)) for call in calls) or any(
        re.fullmatch(r"[wax][bt+]{0,2}", mode) for mode in modes
    )
