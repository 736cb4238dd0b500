"""Read and write tensors' values in place, through NumPy where the environment has it.

No operation of torch's is used: any of them may be the one at fault, and `Tensor.numpy()` stops
a tensor from being resized.
"""

import ctypes
import functools
import sys
from typing import Any, Dict, Iterator, List, Optional, Tuple

_FIRST_ADDRESS = 4096  # a buffer cannot start at NULL
_BLOCK = 8192  # values at a time: small enough for the cache, and for BLAS to use one thread
_EPSILON = {"float64": 2e-16, "float32": 1e-7, "float16": 1e-3, "bfloat16": 8e-3}
_ROUNDING = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_PARTS = {"complex64": "float32", "complex128": "float64"}


def tensors_in(value: Any, depth: int = 3) -> List[Any]:
    tensor = sys.modules["torch"].Tensor
    if isinstance(value, tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not depth or not isinstance(value, (tuple, list)):
        return []
    if len(value) > 64 and isinstance(value[0], (int, float)):
        return []
    return [found for each in value for found in tensors_in(each, depth - 1)]


@functools.lru_cache(None)
def type_name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


@functools.lru_cache(None)
def _tools(dtype: Any) -> Tuple[Any, Any, Any]:
    import numpy

    everything = (ctypes.c_char * (1 << 56)).from_address(_FIRST_ADDRESS)
    name = type_name(dtype)
    stored = numpy.dtype("uint16" if name == "bfloat16" else name)
    return numpy.ndarray, stored, memoryview(everything)


def view(tensor: Any) -> Any:
    """An array over the tensor's own memory, or over a copy of a GPU's. None if it has none."""
    try:
        if tensor.is_cuda:
            copy = tensor.detach().cpu()
            return view(copy).copy()
        ndarray, stored, everything = _tools(tensor.dtype)
        address, size = tensor.data_ptr(), stored.itemsize
        if address < 1 << 22 or tensor.layout is not sys.modules["torch"].strided:
            return None  # an empty tensor, or one that only stands for a value
        strides = None if tensor.is_contiguous() else [each * size for each in tensor.stride()]
        return ndarray(tensor.shape, stored, everything, address - _FIRST_ADDRESS, strides)
    except Exception:  # sparse, nested, quantized and others, each with an error of its own
        return None


def blocks(array: Any, dtype: str) -> Iterator[Any]:
    """The values as doubles, in the order of their indices."""
    numpy = sys.modules["numpy"]
    parts: Any = (array,)
    if array.size > _BLOCK and array.flags.c_contiguous:
        flat = array.reshape(-1)
        parts = (flat[start : start + _BLOCK // 2] for start in range(0, flat.size, _BLOCK // 2))
    elif array.size > _BLOCK:
        flags = ["external_loop", "buffered"]
        parts = numpy.nditer(array, flags, order="C", buffersize=_BLOCK // 2)
    for part in parts:
        if dtype == "bfloat16":
            part = (part.ravel().astype("uint32") << 16).view("float32")
        elif dtype in _PARTS:
            part = numpy.ascontiguousarray(part).ravel().view(_PARTS[dtype])
        yield part.astype("float64", "C").ravel()


@functools.lru_cache(None)
def _weights() -> Any:
    """Fixed and without a pattern. NumPy's own generator is the program's."""
    numpy = sys.modules["numpy"]
    hashed = numpy.arange(1, 4 * _BLOCK + 1, dtype="int64") ** 2 * 48271 % 2147483647
    return (hashed**2 % 65521 / 65521 - 0.5) * 12**0.5


def sketch(array: Any, dtype: str) -> Tuple[float, float]:
    """A random projection and the squared length: close for two arrays only if the values are."""
    numpy, weights = sys.modules["numpy"], _weights()
    projection, square, start = 0.0, 0.0, 0
    for block in blocks(array, dtype):
        # Unlike `dot`, `vdot` gives no warnings of infinities.
        squared = numpy.vdot(block, block)
        if not squared < 1e60:  # infinities and masks' huge values would hide all the others
            block = numpy.where(numpy.isnan(block), 77.0, block.clip(-1e3, 1e3))
            squared = numpy.vdot(block, block)
        projection += numpy.vdot(block, weights[start : start + len(block)])
        square += squared
        start = (start + len(block)) % (2 * _BLOCK - 3)
    return projection, square


def overwrite(tensor: Any, values: Any) -> None:
    """Unseen by autograd. Memory that already holds the values may be read-only, and is left."""
    array, torch = view(tensor), sys.modules["torch"]
    if tensor.is_cuda:
        on_the_host = torch.empty(tensor.shape, dtype=tensor.dtype)
        overwrite(on_the_host, values)
        tensor.data.copy_(on_the_host)
    elif not sys.modules["numpy"].array_equal(array, values):
        array[...] = values


def _largest(array: Any, dtype: str) -> float:
    numpy = sys.modules["numpy"]
    finite = (block[numpy.isfinite(block)] for block in blocks(array, dtype))
    return max((float(abs(block).max()) for block in finite if len(block)), default=0.0)


def smallest_scale(tensors: List[Any]) -> float:
    """Of the largest values of these inputs, the least: a result far below it is all rounding."""
    arrays = [(view(each), type_name(each.dtype)) for each in tensors]
    scales = [_largest(a, dtype) for a, dtype in arrays if a is not None and dtype in _EPSILON]
    return min(filter(None, scales), default=0.0)


def difference(good: Any, bad: Any, dtype: str, scale: float) -> Optional[Dict[str, Any]]:
    """How far two arrays of one shape differ at most, or None if they are equal."""
    numpy = sys.modules["numpy"]
    good, bad = numpy.ascontiguousarray(good), numpy.ascontiguousarray(bad)
    gap = 0.0
    for expected, got in zip(blocks(good, dtype), blocks(bad, dtype)):
        with numpy.errstate(all="ignore"):
            same = (expected == got) | (numpy.isnan(expected) & numpy.isnan(got))
            gaps = numpy.where(same, 0.0, abs(expected - got))
            gaps[numpy.isnan(gaps)] = numpy.inf
        gap = max(gap, float(gaps.max()))
    if not gap:
        return None
    dtype, largest = _PARTS.get(dtype, dtype), _largest(good, dtype)
    allowed = max(_ROUNDING.get(dtype, 0) * largest, 4 * _EPSILON.get(dtype, 0) * scale)
    return {"error": gap / (largest or 1.0), "real": gap > allowed}
