"""Watch imports without doing any: the script decides when torch is imported, and after what."""

import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, Callable, Dict, List, Optional, Sequence

Callback = Callable[[ModuleType], None]
Lookup = Callable[[str, Optional[Sequence[str]], str], None]

_before: Dict[str, List[Callback]] = {}
_after: Dict[str, List[Callback]] = {}
_on_lookup: List[Lookup] = []


def before_import(name: str, callback: Callback) -> None:
    _before.setdefault(name, []).append(callback)


def after_import(name: str, callback: Callback) -> None:
    _after.setdefault(name, []).append(callback)
    if name in sys.modules:  # a .pth file, or the start of Python, came first
        callback(sys.modules[name])


def on_lookup(callback: Lookup) -> None:
    """Call back with each name looked for, its package's folders, and the file that asked."""
    _on_lookup.append(callback)


class _Watcher:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        asker = _asker(sys._getframe(1))
        for callback in _on_lookup:
            callback(name, path, asker)
        if name not in _before and name not in _after:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec:
                if spec.loader:
                    _surround_execution(name, spec.loader)
                return spec
        return None


def _surround_execution(name: str, loader: Any) -> None:
    def exec_module(module: ModuleType) -> None:
        del loader.exec_module
        for callback in _before.get(name, ()):
            callback(module)
        loader.exec_module(module)
        for callback in _after.get(name, ()):
            callback(module)

    loader.exec_module = exec_module


def _asker(frame: FrameType) -> str:
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen")):
        frame = frame.f_back
    return frame.f_code.co_filename


sys.meta_path.insert(0, _Watcher())
