"""Python source for a tensor like one that a call was given."""

import base64
import math
import re
import struct
import zlib
from collections.abc import Mapping, Sequence

from torchwhen.analysis.cause.sides import Note

_FORMATS = {
    "float64": "d",
    "float32": "f",
    "float16": "e",
    "bool": "?",
    "uint8": "B",
    "int64": "q",
    "int32": "i",
    "int16": "h",
    "int8": "b",
}
_MOST_SPELLED_OUT = 64


def dense_strides(shape: Sequence[int], like: Sequence[int] | None = None) -> tuple[int, ...]:
    """With no gaps, and the dimensions in the same order in memory as with the strides `like`."""
    order = list(range(len(shape)))[::-1]
    if like:
        order.sort(key=lambda at: (like[at], shape[at] > 1))
    strides, step = [0] * len(shape), 1
    for at in order:
        strides[at], step = step, step * max(1, shape[at])
    return tuple(strides)


def source(tensor: Note, sizes: Mapping[int, int], *, made_up: bool) -> str | None:
    """`sizes` replaces lengths. None where the real values are wanted and were not kept."""
    shape = tuple(sizes.get(length, length) for length in tensor["shape"])
    strides = tuple(tensor["strides"])
    values = _made_up(tensor, shape) if made_up else _real(tensor, shape)
    if values is None:
        return None
    if tensor["device"] != "cpu":
        values += f".to({tensor['device']!r})"
    if 0 in strides:  # it was expanded
        kept = ", ".join(":" if stride else ":1" for stride in strides)
        values += f"[{kept}].expand{shape}"
    elif strides != dense_strides(tensor["shape"]):
        if shape != tuple(tensor["shape"]):
            strides = dense_strides(shape, strides)
        room = 1 + sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
        empty = f"torch.empty({room}{_options(tensor)})"
        values = f"{empty}.as_strided({shape}, {strides}).copy_({values})"
    return values + (".requires_grad_()" if tensor["requires_grad"] else "")


def _options(tensor: Note) -> str:
    dtype = "" if tensor["dtype"] == "float32" else f", dtype=torch.{tensor['dtype']}"
    return dtype + ("" if tensor["device"] == "cpu" else f", device={tensor['device']!r}")


def _made_up(tensor: Note, shape: tuple[int, ...]) -> str:
    low, high, dtype = tensor.get("low", -1), tensor.get("high", 1), tensor["dtype"]
    if dtype == "bool":
        return f"(torch.rand({shape}) > 0.5)"
    if low == high:
        values = f"torch.full({shape}, {float(low)})"
    elif "int" in dtype:
        values = f"torch.randint({int(low)}, {min(int(high) + 1, 2**63 - 1)}, {shape})"
    elif low < 0 < high:
        values = (
            f"torch.randn({shape})"
            if 0.1 < high < 10
            else f"torch.randn({shape}).mul({high / 3:.1g})"
        )
    else:
        values = f"torch.empty({shape}).uniform_({low:.2g}, {high:.2g})"
    is_default = dtype == "float32" or (dtype == "int64" and low != high)
    return values if is_default else f"{values}.to(torch.{dtype})"


def _real(tensor: Note, shape: tuple[int, ...]) -> str | None:
    dtype, count = tensor["dtype"], math.prod(shape)
    if "packed" not in tensor or dtype not in _FORMATS:
        return _made_up(tensor, shape) if "low" in tensor else None
    data = zlib.decompress(base64.b64decode(tensor["packed"]))
    values = [each for (each,) in struct.iter_unpack(_FORMATS[dtype], data)]
    size = struct.calcsize(_FORMATS[dtype])
    periods = (n for n in range(1, _MOST_SPELLED_OUT + 1) if data[n * size :] == data[: -n * size])
    period = count if count <= _MOST_SPELLED_OUT else next(periods, None)
    if period is None:
        raw = f"zlib.decompress(base64.b64decode({tensor['packed']!r}))"
        return f"torch.tensor(numpy.frombuffer({raw}, {dtype!r})[:{count}]).view({shape})"
    listed = re.sub(r"-?inf|nan", r'float("\g<0>")', str(values[:period]))
    flat = f"torch.tensor({listed}, dtype=torch.{dtype})"
    if period < count:
        flat += f".repeat({-(-count // period)})" + (f"[:{count}]" if count % period else "")
    return flat if len(shape) == 1 else f"{flat}.view({shape})"
