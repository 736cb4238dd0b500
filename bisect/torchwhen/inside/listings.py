"""Mark the listings that Python makes to find modules, so that the host can tell them apart.

Otherwise any new file beside a script would make its stored results stale.
"""

import os
from importlib.machinery import FileFinder
from typing import Any

from .imports import after_import

_MARK = "/././"  # the same as in running/supervisor/accesses.py


def install() -> None:
    _mark(FileFinder, "_fill_cache", "path")
    for name in ("importlib.metadata", "importlib_metadata"):
        after_import(name, lambda m: _mark(getattr(m, "FastPath", None), "children", "root"))


def _mark(owner: Any, method: str, attribute: str) -> None:
    original = getattr(owner, method, None)

    def marked(self: Any) -> Any:
        # On a copy, since another thread may be using the path.
        path, twin = str(getattr(self, attribute) or "."), object.__new__(type(self))
        if not original or not os.path.isdir(path):
            return original and original(self)
        vars(twin).update(vars(self), **{attribute: path + _MARK})
        result = original(twin)
        vars(self).update({k: v for k, v in vars(twin).items() if k != attribute})
        return result

    if original:
        setattr(owner, method, marked)
