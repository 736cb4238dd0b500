"""The probe of `explain`.

Its order may name a `watcher` of calls and a `backend` for torch.compile, hold `code` to run after
`import torch`, and ask which of torch's `functions` run.
"""

import functools
import itertools
import json
import os
import sys
from typing import Any, Dict

from .. import exceptions
from ..imports import after_import
from . import comparing, costing, profiling, wrapping
from .watcher import Describer, Watcher

_WATCHERS = {
    "describe": Describer,
    "sketch": comparing.Sketcher,
    "keep": comparing.Keeper,
    "test": comparing.Tester,
    "cure": comparing.Curer,
    "cost": costing.Coster,
}


def install() -> None:
    after_import("torch", _start)


def _start(torch: Any) -> None:
    root = os.environ["TORCHWHEN_PROBE"]
    with open(os.path.join(root, "order.json")) as file:
        order = json.load(file)
    watcher = _WATCHERS.get(order["watcher"], Watcher)(order, _own_folder(root))
    if hasattr(torch, "compile"):
        _steer_compiling(torch, watcher, order)
    if order.get("code"):
        exec(order["code"], {"torch": torch, "__name__": "workaround"})
    if order.get("functions"):
        profiling.start(torch, watcher.folder)
    if order["watcher"]:
        exceptions.observers.append(watcher.failed)
        wrapping.wrap(torch, watcher.watch)
        for name in ("script", "trace", "trace_module"):
            _look_away_during(torch.jit, name, watcher)
        _look_away_during(getattr(torch, "onnx", None), "export", watcher)
        _stop_in_forks(watcher)


def _own_folder(root: str) -> str:
    """Named so that the same process has the same name on the other side."""
    for count in itertools.count():
        folder = os.path.join(root, "process-{}-{}".format(os.environ.get("RANK", 0), count))
        try:
            os.mkdir(folder)
            break
        except FileExistsError:
            pass
    return folder


def _stop_in_forks(watcher: Watcher) -> None:
    """A DataLoader's workers would write over their parent's records."""

    def stop(*_: object) -> None:
        watcher.stopped = True

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=stop)
    else:
        import multiprocessing.util

        multiprocessing.util.register_after_fork(watcher, stop)


def _look_away_during(owner: Any, name: str, watcher: Watcher) -> None:
    """TorchScript knows torch's functions by their identity, and a trace would record ours."""
    original = getattr(owner, name, None)
    if original is None:
        return
    code = getattr(original, "__code__", None)
    counts_frames = code and "_frames_up" in code.co_varnames[: code.co_argcount]

    @functools.wraps(original)
    def unwatched(*args: Any, **kwargs: Any) -> Any:
        if counts_frames and len(args) < 3:  # to find the names that its caller sees
            kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 1
        was_stopped, watcher.stopped = watcher.stopped, True
        wrapping.switch(on=False)
        try:
            return original(*args, **kwargs)
        finally:
            wrapping.switch(on=not was_stopped)
            watcher.stopped = was_stopped

    setattr(owner, name, unwatched)


def _steer_compiling(torch: Any, watcher: Watcher, order: Dict[str, Any]) -> None:
    """`backend` replaces the program's own, and "none" leaves the code uncompiled."""
    original, backend = torch.compile, order.get("backend")

    @functools.wraps(original)
    def compile(model: Any = None, **options: Any) -> Any:
        watcher.note("compiled", **watcher.place(sys._getframe()))
        if backend == "none":
            return (lambda function: function) if model is None else model
        watcher.stopped = True  # Dynamo would trace the wrappers
        wrapping.switch(on=False)
        if backend:
            options = {name: options[name] for name in ("fullgraph", "dynamic") if name in options}
            options["backend"] = backend
        return original(model, **options)

    torch.compile = compile
