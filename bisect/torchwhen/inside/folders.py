"""Let a script's saves work as on its author's machine: the folder is there, on the same disk."""

import builtins
import contextlib
import errno
import functools
import io
import os
import sys
from types import FrameType
from typing import Any, Optional, Tuple

from . import events
from .imports import after_import

# These open their file in native code, or look for its folder first.
# The module, the function in it, and the position and the name of its path argument:
_SAVERS = (
    ("torch.serialization", "save", 1, "f"),
    ("torch.jit", "ScriptModule.save", 1, "f"),
    ("torch.jit", "RecursiveScriptModule.save", 1, "f"),
    ("torch.onnx", "export", 2, "f"),
    ("torch.export", "save", 1, "f"),
    ("safetensors.torch", "save_file", 1, "filename"),
    ("pandas.io.common", "check_parent_directory", 0, "path"),
)
_CATCHES_IT = {"FileNotFoundError", "OSError", "IOError", "EnvironmentError"}
_EXPECTS_IT = {"raises", "assertRaises", "assertRaisesRegex", "suppress"}


def install() -> None:
    for name in ("rename", "replace"):
        setattr(os, name, functools.partial(_move, getattr(os, name)))
    if events.job()["command"]:  # a project's tests may count on a missing folder
        return
    for module, function, position, keyword in _SAVERS:
        after_import(module, functools.partial(_watch_saver, function, position, keyword))
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
    else:
        _watch_open()


def _move(rename: Any, src: Any, dst: Any, **folders: Any) -> None:
    """An overlay splits one disk into several, and cannot rename a folder that was there before."""
    try:
        rename(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders or os.path.islink(src):
            raise
        import shutil

        if os.path.isdir(src):
            if os.path.isdir(dst):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            shutil.copy2(src, dst)
            os.unlink(src)


def _audit(event: str, args: Tuple[Any, ...]) -> None:
    # With O_EXCL and no mode, it is tempfile or a lock that tries whether a folder will do.
    if event == "open" and args[2] & os.O_CREAT and (args[1] or not args[2] & os.O_EXCL):
        _make_folder_of(args[0])


def _watch_open() -> None:
    """Python 3.6 and 3.7 have no audit hooks."""
    original = io.open

    def watched(file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        if set(str(mode)) & set("wxa"):
            _make_folder_of(file)
        return original(file, mode, *args, **kwargs)

    # Like the original, a partial does not bind when it is stored on a class.
    builtins.open = io.open = functools.partial(watched)


def _watch_saver(dotted: str, position: int, keyword: str, module: Any) -> None:
    holder, _, name = dotted.rpartition(".")
    owner = getattr(module, holder, None) if holder else module
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def save(*args: Any, **kwargs: Any) -> Any:
        _make_folder_of(args[position] if position < len(args) else kwargs.get(keyword))
        return original(*args, **kwargs)

    setattr(owner, name, save)


def _make_folder_of(path: Any) -> None:
    # A descriptor or a stream has no folder. If none can be made, the save itself will say so.
    with contextlib.suppress(TypeError, ValueError, OSError):
        folder = os.path.dirname(os.fsdecode(path))
        if not folder or "://" in folder or os.path.exists(folder):
            return
        if _is_thrown_away(folder) and not _script_expects_a_failure():
            os.makedirs(folder, exist_ok=True)


def _is_thrown_away(folder: str) -> bool:
    job, real = events.job(), os.path.realpath(folder) + "/"
    return real.startswith(job["thrown_away"]) and not real.startswith(tuple(job["writable"]))


def _script_expects_a_failure() -> bool:
    """Whether the script's statement that is saving stands ready for a missing folder."""
    import ast

    script = events.job()["path"]
    frame: Optional[FrameType] = sys._getframe()
    while frame and frame.f_code.co_filename != script:
        frame = frame.f_back
    if frame is None:
        return False
    with open(script, encoding="utf-8") as file:
        blocks = [n for n in ast.walk(ast.parse(file.read())) if isinstance(n, (ast.Try, ast.With))]
    for block in blocks:
        lines = [getattr(node, "lineno", 0) for node in ast.walk(block.body[-1])]
        if block.body[0].lineno <= frame.f_lineno <= max(lines):
            guards = [h.type for h in block.handlers] if isinstance(block, ast.Try) else block.items
            nodes = (node for guard in guards if guard for node in ast.walk(guard))
            names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
            if names & (_CATCHES_IT | _EXPECTS_IT):
                return True
    return False
