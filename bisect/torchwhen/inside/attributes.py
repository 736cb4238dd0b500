"""Whether a class really lacks an attribute, or only one object has lost it."""

import gc
import re
from types import FunctionType
from typing import Any, Dict, Iterator, Optional, Set

_MESSAGE = re.compile(r"'([\w.]+)' object has no attribute '(\w+)'")
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")  # where nn.Module keeps attributes


def missing(message: str) -> Optional[Dict[str, Any]]:
    """Before Python 3.10, only an AttributeError's message says which class and name it means."""
    found = _MESSAGE.search(message)
    if not found:
        return None
    owner, name = found[1].rpartition(".")[2], found[2]
    classes = [each for each in _all_classes() if each.__name__ == owner]
    family = [base for each in classes for base in each.__mro__]
    try:
        lost = any(_declares(base, name) for base in family) or _another_has(classes, name)
    except Exception:  # these are a stranger's classes, and the failure must still be reported
        lost = False
    return {
        "owner": owner,
        "name": name,
        "lost": lost,
        "modules": sorted({str(getattr(base, "__module__", "")) for base in family}),
        "tensor": any(base.__name__.endswith(("Tensor", "Variable")) for base in family),
    }


def _all_classes() -> Iterator[type]:
    pending = [object]
    seen: Set[int] = set()
    while pending:
        for each in type.__subclasses__(pending.pop()):
            if id(each) not in seen:
                seen.add(id(each))
                pending.append(each)
                yield each


def _declares(owner: type, name: str) -> bool:
    """Whether the class has the name, or one of its methods sets it."""
    import dis

    methods = (each for each in vars(owner).values() if type(each) is FunctionType)
    return name in vars(owner) or any(
        step.opname == "STORE_ATTR" and step.argval == name
        for method in methods
        if name in method.__code__.co_names
        for step in dis.get_instructions(method)
    )


def _another_has(classes: Any, name: str) -> bool:
    """Such as the object from which this one was copied."""
    wanted = set(map(id, classes))
    for each in gc.get_objects():
        if id(type(each)) in wanted:
            own = getattr(each, "__dict__", {})
            if name in own or any(name in own.get(table, ()) for table in _MODULE_TABLES):
                return True
    return False
