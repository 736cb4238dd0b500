"""On a slim build without torch's headers, end any process that is about to need them.

Waiting for the compiler to fail is not enough: inductor takes that to mean that the processor has
no vector instructions, and goes on to make other code.
"""

import functools
import os
from types import ModuleType
from typing import Any

from .imports import after_import

MARK = "headers"
_MARK_PATH = os.path.join(os.environ.get("TORCHWHEN_MARKS", ""), MARK)


def install() -> None:
    after_import("torch.utils.cpp_extension", _guard_include_paths)
    after_import("torch", _guard_programs)


def _leave_mark(*_args: Any, **_kwargs: Any) -> None:
    with open(_MARK_PATH, "w") as mark:
        mark.write("torch's headers")
    os._exit(70)


def _guard_include_paths(cpp_extension: Any) -> None:
    cpp_extension.include_paths = _leave_mark


def _guard_programs(torch: ModuleType) -> None:
    """Some releases of inductor, and some scripts, spell the headers' folder out themselves."""
    import subprocess

    headers = os.path.join(torch.__path__[0], "include")
    popen: Any = subprocess.Popen
    original = popen.__init__

    @functools.wraps(original)
    def start(*args: Any, **kwargs: Any) -> None:
        if headers in str((args[1:2], kwargs.get("args"))):
            _leave_mark()
        original(*args, **kwargs)

    popen.__init__ = start
