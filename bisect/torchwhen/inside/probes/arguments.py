"""Write down a call's arguments, so that the host can write a script that makes it again.

Each argument becomes Python source, in which `{0}` stands for the first of the tensors. An
argument with no such source becomes None.
"""

import base64
import math
import sys
import zlib
from typing import Any, Dict, List, Optional, Tuple

from . import memory

_FEW_VALUES = 4096
_MOST_PACKED_BYTES = 60000
_MOST_READ_BYTES = 16000000
_LONGEST_LIST = 64


def sources(args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Tuple[Dict[str, Any], List[Any]]:
    """Also the tensors, each once."""
    tensors: List[Any] = []
    written = {
        "args": [_source(each, tensors) for each in args],
        "kwargs": {name: _source(kwargs[name], tensors) for name in sorted(kwargs)},
    }
    return written, tensors


def _source(value: Any, tensors: List[Any]) -> Optional[str]:
    torch = sys.modules["torch"]
    kind = type(value)
    if isinstance(value, torch.Tensor):
        if not any(value is each for each in tensors):
            tensors.append(value)
        return "{%d}" % next(n for n, each in enumerate(tensors) if each is value)
    if kind is float and not math.isfinite(value):
        return 'float("{}")'.format(value)
    if value is None or kind in (bool, int, float, complex, str, slice, type(...)):
        return repr(value).replace("{", "{{").replace("}", "}}")
    if kind.__name__ in ("dtype", "layout", "memory_format", "qscheme") and "torch" in repr(value):
        return repr(value)
    if kind is torch.device:
        return repr(str(value))
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return "numpy.{}({})".format(value.dtype.name, _source(value.item(), tensors))
    if not isinstance(value, (list, tuple)):
        return None
    if len(value) > _LONGEST_LIST and not isinstance(value[0], torch.Tensor):
        first = _source(value[0], tensors)
        return first and "[{} for _ in range({})]".format(first, len(value))
    items = [_source(each, tensors) for each in value]
    if None in items:
        return None
    inner = ", ".join(map(str, items))
    if isinstance(value, list):
        return "[" + inner + "]"
    return "(" + inner + (",)" if len(items) == 1 else ")")


def layout(tensor: Any) -> Dict[str, Any]:
    try:
        shape, strides = list(tensor.shape), list(tensor.stride())
    except RuntimeError:  # sparse or nested
        shape, strides = [], []
    return {
        "shape": shape,
        "strides": strides,
        "dtype": memory.type_name(tensor.dtype),
        "device": tensor.device.type,
        "requires_grad": tensor.requires_grad,
    }


def invocation(call: str, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Dict[str, Any]:
    written, tensors = sources(args, kwargs)
    described = [dict(layout(each), **_values(each)) for each in tensors]
    settings, contexts = _state()
    return dict(written, call=call, tensors=described, settings=settings, contexts=contexts)


def _values(tensor: Any) -> Dict[str, Any]:
    """Their range, and the values themselves where they take little room."""
    array, dtype = memory.view(tensor), memory.type_name(tensor.dtype)
    if array is None:
        return {}
    numpy = sys.modules["numpy"]
    ends: List[float] = []
    for block in memory.blocks(array, dtype):
        finite = block[numpy.isfinite(block)]
        ends += [float(finite.min()), float(finite.max())] if len(finite) else []
    found = {"low": min(ends, default=0.0), "high": max(ends, default=0.0)}
    if array.nbytes <= _MOST_READ_BYTES and (array.size <= _FEW_VALUES or _is_repetitive(array)):
        packed = zlib.compress(array.tobytes())
        if len(packed) <= _MOST_PACKED_BYTES:
            return dict(found, packed=base64.b64encode(packed).decode())
    return found


def _is_repetitive(array: Any) -> bool:
    sample = array.flat[:_FEW_VALUES].tobytes()
    return len(zlib.compress(sample, 1)) < len(sample) / 3


def _state() -> Tuple[List[str], List[str]]:
    torch = sys.modules["torch"]
    settings = ["torch.set_num_threads({})".format(torch.get_num_threads())]
    if getattr(getattr(torch.backends, "mkldnn", None), "enabled", True) is False:
        settings.append("torch.backends.mkldnn.enabled = False")
    if torch.get_default_dtype() is not torch.float32:
        settings.append("torch.set_default_dtype({})".format(torch.get_default_dtype()))
    if getattr(torch._C, "_get_deterministic_algorithms", bool)():
        settings.append("torch.use_deterministic_algorithms(True)")
    contexts = [] if torch.is_grad_enabled() else ["torch.no_grad()"]
    if getattr(torch, "is_inference_mode_enabled", bool)():
        contexts = ["torch.inference_mode()"]
    if getattr(torch, "is_autocast_enabled", bool)():
        contexts.append("torch.cuda.amp.autocast()")
    if getattr(torch, "is_autocast_cpu_enabled", bool)():
        contexts.append('torch.autocast("cpu", dtype={})'.format(torch.get_autocast_cpu_dtype()))
    return settings, contexts
