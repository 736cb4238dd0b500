"""Follow a program's calls to torch, and say at which one it failed.

A site is one operation at one statement, and a call is a site and a count. Both are the same on
two releases for as long as the program takes the same path.
"""

import contextlib
import functools
import json
import mmap
import os
import sys
import threading
import traceback
from types import FrameType
from typing import Any, Callable, Dict, List, Optional, Tuple

from . import arguments, memory, nodes, places
from .marks import BACKWARD, DONE, FORWARD, MARK

_MOST_WAITING = 50000  # hooked calls since the last backward: hooks take room, too


class Site:
    def __init__(self, index: int, key: str, name: str) -> None:
        self.index, self.key, self.name = index, key, name
        self.count = 0
        operation = name.rpartition(".")[2]
        is_operator = operation.endswith("__")
        self.writes = (
            operation.startswith(("__i", "__set")) if is_operator else operation[-1] == "_"
        )


class Call:
    __slots__ = ("args", "function", "kwargs", "number", "site")

    def __init__(self, site: Site, function: Any, args: Any, kwargs: Dict[str, Any]) -> None:
        self.site, self.number = site, site.count
        self.function, self.args, self.kwargs = function, args, kwargs

    def make(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def inputs(self) -> List[Any]:
        if not self.site.name.startswith("torch.optim."):
            return memory.tensors_in([self.args, [self.kwargs[k] for k in sorted(self.kwargs)]])
        weights = self.results(None)
        states = [sorted(self.args[0].state.get(each, {}).items()) for each in weights]
        held = [value for state in states for name, value in state if name != "step"]
        return memory.tensors_in([weights, [each.grad for each in weights], held])

    def results(self, returned: Any) -> List[Any]:
        """The tensors that it returned or wrote to."""
        name = self.site.name
        if name.startswith("torch.optim."):
            return [each for group in self.args[0].param_groups for each in group["params"]]
        if name.endswith(("functional.batch_norm", "functional.instance_norm")):
            return memory.tensors_in([returned, self.args[1:3]])  # with the running statistics
        return memory.tensors_in(self.args[:1] if returned is None else returned)


class _Thread(threading.local):
    busy = False  # inside a call, or in the watcher's own work


class Watcher:
    """Subclasses do something with each call, and with the gradients that pass through it."""

    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        self.order, self.folder = order, folder
        self.torch = sys.modules["torch"]
        self.thread = _Thread()
        self.stopped = False
        self._sites: Dict[str, Site] = {}
        self._by_position: Dict[Tuple[str, int, int], Tuple[Site, object]] = {}
        self._is_torchs: Dict[int, Tuple[bool, object]] = {}
        self._waiting = 0
        self._raised: Optional[Tuple[int, Site, int]] = None
        with open(os.path.join(folder, "mark"), "w+b") as file:
            file.write(MARK.pack(-1, 0, DONE))
            file.flush()
            self._marks = mmap.mmap(file.fileno(), MARK.size)
        self._mark = functools.partial(MARK.pack_into, self._marks, 0)

    def note(self, kind: str, **fields: object) -> None:
        with open(os.path.join(self.folder, "notes"), "a") as notes:
            notes.write(json.dumps(dict(fields, note=kind)) + "\n")

    def make(self, call: Call) -> Any:
        return call.make()

    def follows_backward(self, call: Call) -> bool:
        return True

    def gradient_enters(self, site: Site, number: int, result: int, gradient: Any) -> None:
        pass

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        pass

    def watch(self, name: str, function: Any, args: Any, kwargs: Dict[str, Any]) -> Any:
        thread = self.thread
        if thread.busy or self.stopped:
            return function(*args, **kwargs)
        thread.busy = True
        site = self._site(name, sys._getframe(1))
        call = Call(site, function, args, kwargs)
        site.count += 1
        try:
            self._mark(site.index, call.number, FORWARD)
            if not self.torch.is_grad_enabled():
                return self.make(call)
            ends = self._borders(call)
            returned = self.make(call)
            if ends:
                self._hook(call, returned, ends)
            return returned
        except Exception as error:
            self._raised = id(error), site, call.number
            raise
        finally:
            self._mark(site.index, call.number, DONE)
            thread.busy = False

    def _site(self, name: str, frame: FrameType) -> Site:
        # Code objects are slow to hash. Each is kept beside its id, so that the id stays its own.
        caller, known = frame, self._is_torchs
        while caller.f_back:
            caller = caller.f_back
            code = caller.f_code
            if id(code) not in known:
                known[id(code)] = places.is_torchs(caller), code
            if not known[id(code)][0]:
                break
        position = name, id(caller.f_code), caller.f_lasti
        if position not in self._by_position:
            key = "{} {} {}".format(os.path.basename(self.folder), places.key_of(caller), name)
            if key not in self._sites:
                self._sites[key] = Site(len(self._sites), key, name)
                self.note("site", key=key, call=name, **self.place(frame))
            self._by_position[position] = self._sites[key], caller.f_code
        return self._by_position[position][0]

    def place(self, frame: FrameType) -> Dict[str, Any]:
        return places.describe([(each, each.f_lineno) for each in places.outwards(frame)])

    def details(self, call: Call) -> Dict[str, Any]:
        """All that is said of a call that is to blame. It must not have been made yet."""
        # Not its own frame: torch 1.9 to 1.12 damage a tensor that is collected from a cycle.
        frame, name = sys._getframe(1), call.site.name
        found = dict(self.place(frame), call=name, key=call.site.key, number=call.number)
        found.update(places.module_at(list(places.outwards(frame))))
        with contextlib.suppress(Exception):  # tensors of other kinds refuse to be asked
            found["inputs"] = [arguments.layout(each) for each in call.inputs()]
            found["invocation"] = arguments.invocation(name, call.args, call.kwargs)
        return found

    def _borders(self, call: Call) -> Dict[Any, int]:
        if self._waiting > _MOST_WAITING or not self.follows_backward(call):
            return {}
        try:
            return nodes.borders(call.inputs())
        except RuntimeError:  # a view that may no longer be used: the call itself will say so
            return {}

    def _hook(self, call: Call, returned: Any, ends: Dict[Any, int]) -> None:
        self._waiting += 1
        site, number = call.site, call.number
        entering = functools.partial(
            self._in_backward, self.gradient_enters, site, number, BACKWARD
        )
        leaving = functools.partial(self._in_backward, self.gradients_leave, site, number, DONE)
        with contextlib.suppress(RuntimeError):
            nodes.hook(call.results(returned), ends, entering, leaving)

    def _in_backward(
        self, then: Callable[..., None], site: Site, number: int, state: int, *args: Any
    ) -> None:
        if self.stopped:
            return
        self._waiting = 0
        self._mark(site.index, number, state)
        was_busy, self.thread.busy = self.thread.busy, True
        try:
            then(site, number, *args)
        finally:
            self.thread.busy = was_busy

    def failed(self, error: BaseException) -> None:
        """Told of an exception that ends the program or fails a test."""
        stack = list(traceback.walk_tb(error.__traceback__))[::-1]
        found = dict(places.describe(stack), type=type(error).__name__)
        found.update(places.module_at([frame for frame, _ in stack]))
        index, number, state = MARK.unpack_from(self._marks)
        if state == BACKWARD:
            found.update(key=list(self._sites)[index], number=number, phase="backward")
        elif self._raised and self._raised[0] == id(error):
            found.update(key=self._raised[1].key, number=self._raised[2], phase="forward")
        self.note("raised", **found)


class Describer(Watcher):
    """Describes the `wanted` call before it is made, or else each call with a new layout."""

    _MOST_LAYOUTS = 4  # of one site

    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        super().__init__(order, folder)
        self._seen: Dict[Site, List[Any]] = {}

    def make(self, call: Call) -> Any:
        site, wanted = call.site, self.order.get("wanted")
        if [site.key, call.number] == wanted or (not wanted and self._is_new(call)):
            self.note("call", **self.details(call))
        return call.make()

    def _is_new(self, call: Call) -> bool:
        seen = self._seen.setdefault(call.site, [])
        if len(seen) >= self._MOST_LAYOUTS or call.number > 1000:
            return False
        layouts = [arguments.layout(each) for each in call.inputs()]
        if layouts in seen:
            return False
        seen.append(layouts)
        return True
