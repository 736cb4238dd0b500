"""Watchers that compare the values of calls between two releases.

`Sketcher` runs on both sides and shows which calls are suspect. `Keeper` saves those calls' values
on the good side. On the bad side, `Tester` makes them from the good side's inputs, and `Curer`
puts the good side's results in the place of theirs.
"""

import hashlib
import json
import mmap
import os
import sys
import zlib
from typing import Any, Dict, List, Optional, Set, Tuple

from . import arguments, memory
from .marks import SKETCH
from .watcher import Call, Site, Watcher

_WINDOW = 1 << 20
_MOST_KEPT_BYTES = 1500000000
_UNSET = ("empty", "empty_like", "new_empty", "empty_strided", "new", "resize_", "resize_as_")
_PLAIN = (bool, int, float, str)


def plain(returned: Any) -> Any:
    """A result that is no tensor, such as a number or a tensor's printed form."""
    return returned if type(returned) in _PLAIN else None


def _is_unset(site: Site) -> bool:
    return site.name.rpartition(".")[2] in _UNSET


class Sketcher(Watcher):
    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        super().__init__(order, folder)
        self._windows, self._used = 0, _WINDOW
        self._unset: Dict[Site, bool] = {}

    def make(self, call: Call) -> Any:
        returned, site = call.make(), call.site
        if site not in self._unset:
            self._unset[site] = _is_unset(site)
        if self._unset[site]:
            return returned
        if type(returned) in _PLAIN:
            self._write(site, call.number, 0, zlib.crc32(ascii(returned).encode()), 0.0, 0.0)
        elif type(returned) is not self.torch.Tensor or "_norm" in site.name:
            self._sketch(site, call.number, 0, call.results(returned))
        elif site.writes or not self._shows_an_input(returned, call):
            self._sketch(site, call.number, 0, [returned])
        return returned

    def _shows_an_input(self, returned: Any, call: Call) -> bool:
        """A large view is not read again: it may be of a model's weights, at every step."""
        if "out" in call.kwargs or call.kwargs.get("inplace"):
            return False
        shows = returned._base is not None or (call.args and returned is call.args[0])
        return bool(shows) and call.site.name.startswith("torch.Tensor.") and call.number > 2

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        for position, gradient in gradients:
            self._sketch(site, number, 1 + position, [gradient])

    def _sketch(self, site: Site, number: int, part: int, tensors: List[Any]) -> None:
        checksum, projection, square = 0, 0.0, 0.0
        for tensor in tensors:
            array = memory.view(tensor)
            if array is not None:
                dtype = memory.type_name(tensor.dtype)
                checksum = zlib.crc32((dtype + str(array.shape)).encode(), checksum)
                sketch = memory.sketch(array, dtype)
                projection, square = projection + sketch[0], square + sketch[1]
        self._write(site, number, part, checksum, projection, square)

    def _write(self, site: Site, *fields: float) -> None:
        if self._used == _WINDOW:  # a window of the file at a time, so that memory stays flat
            with open(os.path.join(self.folder, "sketches"), "a+b") as file:
                file.truncate((self._windows + 1) * _WINDOW)
                self._window = mmap.mmap(file.fileno(), _WINDOW, offset=self._windows * _WINDOW)
            self._windows, self._used = self._windows + 1, 0
        SKETCH.pack_into(self._window, self._used, site.index + 1, *fields)
        self._used += SKETCH.size


class _Chosen(Watcher):
    """Acts on the `chosen` calls: for each site's key, some counts, or None for all of them."""

    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        super().__init__(order, folder)
        self._kept = os.path.join(os.path.dirname(folder), "kept")
        self._passed: Set[Tuple[int, int, str]] = set()

    def follows_backward(self, call: Call) -> bool:
        counts = self.order["chosen"].get(call.site.key, ())
        return counts is None or call.number in counts

    def make(self, call: Call) -> Any:
        return self.act(call) if self.follows_backward(call) else call.make()

    def act(self, call: Call) -> Any:
        raise NotImplementedError

    def is_first(self, site: Site, number: int, part: str) -> bool:
        """A graph that is kept may be passed through again, with other gradients."""
        known = len(self._passed)
        self._passed.add((site.index, number, part))
        return len(self._passed) > known

    def path(self, site: Site, number: int, part: str) -> str:
        name = hashlib.sha1(ascii((site.key, number, part)).encode()).hexdigest()
        return os.path.join(self._kept, name)

    def kept(self, site: Site, number: int, part: str) -> Optional[Dict[str, Any]]:
        try:
            with open(self.path(site, number, part)) as file:
                return dict(json.load(file))
        except (OSError, ValueError):
            return None

    def array(self, kept: Dict[str, Any]) -> Any:
        import numpy

        path = os.path.join(self._kept, kept["file"])
        return numpy.fromfile(path, kept["stored"]).reshape(kept["shape"])

    def fit(self, kept: Dict[str, Any], tensors: List[Any]) -> bool:
        return [_form(each) for each in tensors] == [each["form"] for each in kept["tensors"]]

    def restore(self, kept: Optional[Dict[str, Any]], tensors: List[Any]) -> bool:
        if not kept or not self.fit(kept, tensors):
            return False
        for tensor, values in zip(tensors, kept["tensors"]):
            if "file" in values and memory.view(tensor) is not None:
                memory.overwrite(tensor, self.array(values))
        return True

    def difference(
        self, kept: Dict[str, Any], tensors: List[Any], value: Any, scale: float
    ) -> Optional[Dict[str, Any]]:
        """The largest; a real one before any that is only rounding."""
        if not self.fit(kept, tensors) or ascii(value) != ascii(kept["plain"]):
            return {"real": True}
        found = []
        for position, (tensor, values) in enumerate(zip(tensors, kept["tensors"])):
            array, dtype = memory.view(tensor), memory.type_name(tensor.dtype)
            if "file" in values and array is not None:
                worst = memory.difference(self.array(values), array, dtype, scale)
                found += [dict(worst, position=position)] if worst else []
        return max(found, key=lambda each: (each["real"], each["error"]), default=None)


def _form(tensor: Any) -> List[Any]:
    layout = arguments.layout(tensor)
    return [layout["dtype"], layout["shape"]]


def _other_arguments(call: Call) -> List[str]:
    """Without their names and defaults, which torch's own callers spell anew between releases."""
    written, _ = arguments.sources(call.args, call.kwargs)
    given = [*written["args"], *written["kwargs"].values()]
    return sorted(each for each in given if each not in (None, "None", "False"))


class Keeper(_Chosen):
    _bytes = 0

    def act(self, call: Call) -> Any:
        if self.order["with_inputs"]:
            self.keep(call.site, call.number, "inputs", call.inputs(), _other_arguments(call))
        returned = call.make()
        self.keep(call.site, call.number, "results", call.results(returned), plain(returned))
        return returned

    def gradient_enters(self, site: Site, number: int, result: int, gradient: Any) -> None:
        part = "entering {}".format(result)
        due = self.order["with_inputs"] and result >= 0 and gradient is not None
        if due and self.is_first(site, number, part):
            self.keep(site, number, part, [gradient])

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        for position, gradient in gradients:
            if self.is_first(site, number, str(position)):
                self.keep(site, number, str(position), [gradient])

    def keep(
        self, site: Site, number: int, part: str, tensors: List[Any], value: Any = None
    ) -> None:
        os.makedirs(self._kept, exist_ok=True)
        if self._bytes < _MOST_KEPT_BYTES:
            kept = {"tensors": [self._saved(each) for each in tensors], "plain": value}
            with open(self.path(site, number, part), "w") as file:
                json.dump(kept, file)
            self._bytes += 4096

    def _saved(self, tensor: Any) -> Dict[str, Any]:
        array = memory.view(tensor)
        if array is None:
            return {"form": _form(tensor)}
        values = sys.modules["numpy"].ascontiguousarray(array)
        name = hashlib.sha1(values).hexdigest()  # so that a weight is saved once
        if not os.path.exists(os.path.join(self._kept, name)):
            values.tofile(os.path.join(self._kept, name))
            self._bytes += values.nbytes
        return {
            "form": _form(tensor),
            "file": name,
            "stored": array.dtype.name,
            "shape": array.shape,
        }


class Tester(_Chosen):
    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        super().__init__(order, folder)
        self._tested: Dict[Tuple[Site, int], Dict[str, Any]] = {}

    def act(self, call: Call) -> Any:
        site, number, inputs = call.site, call.number, call.inputs()
        given, expected = self.kept(site, number, "inputs"), self.kept(site, number, "results")
        if not (given and expected and self.restore(given, inputs)):
            return call.make()
        details = dict(self.details(call), scale=memory.smallest_scale(inputs))
        if given["plain"] != _other_arguments(call) and not details["entry"]:
            return call.make()  # the program itself passed something else
        self._tested[site, number] = details
        before = self._random_state(call)
        returned = call.make()
        details["random"] = self._random_state(call) != before
        results = call.results(returned)
        found = self.difference(expected, results, plain(returned), details["scale"])
        if found:
            self.note("differs", phase="forward", found=found, **details)
            self.restore(expected, results)
        return returned

    def _random_state(self, call: Call) -> List[bytes]:
        generator, cuda = call.kwargs.get("generator"), self.torch.cuda
        states = [self.torch.get_rng_state(), *([generator.get_state()] if generator else [])]
        states += [cuda.get_rng_state()] if cuda._initialized else []
        return [memory.view(each).tobytes() for each in states]

    def gradient_enters(self, site: Site, number: int, result: int, gradient: Any) -> None:
        part, details = "entering {}".format(result), self._tested.get((site, number))
        if not details or gradient is None or not self.is_first(site, number, part):
            return
        if self.restore(self.kept(site, number, part), [gradient]):
            details["gradient_scale"] = memory.smallest_scale([gradient])

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        details = self._tested.get((site, number), {})
        for position, gradient in gradients if "gradient_scale" in details else ():
            expected = self.kept(site, number, str(position))
            if expected and self.is_first(site, number, str(position)):
                found = self.difference(expected, [gradient], None, details["gradient_scale"])
                if found:
                    found["position"] = position
                    self.note("differs", phase="backward", found=found, **details)


class Curer(_Chosen):
    """At the sites in `only_rounding` it leaves a larger difference, which has another cause."""

    def act(self, call: Call) -> Any:
        scale = memory.smallest_scale(call.inputs()) if self._only_rounding(call.site) else 0.0
        returned = call.make()
        kept, results = self.kept(call.site, call.number, "results"), call.results(returned)
        if kept is None or (self._cure(call.site, kept, results, scale) and kept["plain"] is None):
            return returned
        if self._only_rounding(call.site):
            return returned
        if kept["plain"] is not None:
            return kept["plain"]
        return self._made(kept["tensors"], returned)

    def _only_rounding(self, site: Site) -> bool:
        return site.key in self.order["only_rounding"]

    def _cure(self, site: Site, kept: Dict[str, Any], tensors: List[Any], scale: float) -> bool:
        if self._only_rounding(site):
            found = self.difference(kept, tensors, None, scale)
            if not found or found["real"]:
                return False
        return self.restore(kept, tensors)

    def _made(self, kept: List[Dict[str, Any]], returned: Any) -> Any:
        """A new tensor, where the good side's has another shape or type."""
        if len(kept) != 1 or not isinstance(returned, self.torch.Tensor):
            return returned
        dtype, shape = kept[0]["form"]
        if not hasattr(self.torch, dtype):
            return returned
        made = self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device=returned.device)
        self.restore({"tensors": kept}, [made])
        return made

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        for position, gradient in gradients:
            kept = self.kept(site, number, str(position))
            if kept and self.is_first(site, number, str(position)):
                self._cure(site, kept, [gradient], 0.0)
