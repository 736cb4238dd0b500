"""Tell an exception that says "this is not here" from one that is a bug."""

import re

from torchwhen.model.attempt import Lack
from torchwhen.running.code import Code, Frame

# Raised where the script calls torch. Deeper down, the same words are torch's own mistake.
_AT_THE_CALL = {
    "AttributeError": r"^(?!'NoneType').*has no attribute|^\w+$",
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


def what_is_lacking(kind: str, message: str, frames: list[Frame], code: Code) -> Lack | None:
    """`frames` are the traceback's, outermost first."""
    source = next((code.source(file) for file, _, _ in frames[::-1] if code.owns(file)), "")
    callers = [file for file, _, function in frames if function not in _PASSES_THROUGH]
    at_the_call = not callers or "/site-packages/torch/" not in callers[-1]
    if module := _MISSING_MODULE.match(message):
        if "." in module[1]:
            return "api" if at_the_call else None
        return "dependency" if callers and "/site-packages/" in callers[-1] else "package"
    if kind == "NameError" and frames and code.owns(frames[-1][0]):
        return "name"
    # Old constructors hand **kwargs down, so the complaint comes from deep inside.
    keyword = re.search(r"unexpected keyword argument ['\"](\w+)", message)
    passed_down = keyword and re.search(rf"\b{keyword[1]}\s*=", source)
    if (at_the_call or passed_down) and re.search(_AT_THE_CALL.get(kind, "(?!)"), message):
        return "api"
    return "api" if _ANYWHERE.search(message) else None
