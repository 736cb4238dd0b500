"""Whether a script needs a GPU. The answer refuses a run, so doubt means no."""

import ast
import re
from collections import defaultdict

from .flow import bindings, callee, certain, dotted
from .lines import parse

FAKED = re.compile(r"(?i:fake|mock|monkeypatch)|def (?:cuda|to)\(|\.(?:cuda|to)\s*=[^=]|setattr\(")
_FACTORY = re.compile(
    r"torch\.(?:(?:rand|randn|randint|zeros|ones|empty|full)(?:_like)?"
    r"|tensor|as_tensor|arange|linspace|logspace|eye|randperm|empty_strided)"
)
# Moving a module that has no parameters, such as a loss, touches no device.
_HOLDS_DATA = re.compile(
    r"\w*Tensor|Variable|Parameter|Linear|Conv\w*\dd|LSTM|GRU|RNN|Embedding\w*|MultiheadAttention"
)
_NEEDS_DRIVER = re.compile(
    r"[A-Z]\w*Tensor|Stream|init|synchronize|current_device|get_device_(?:name|properties|capability)"
)


def cuda_line(source: str) -> int | None:
    """The first line at which the script certainly needs CUDA."""
    return device_line(source, "cuda")


def device_line(source: str, kind: str) -> int | None:
    """The first line at which the script certainly needs a "cuda", "mps" or "xpu" device."""
    tree = parse(source) if kind in source and not FAKED.search(source) else None
    if tree is None:
        return None
    try:
        uses = _Uses(tree, kind)
        calls = (node for node in certain(tree) if isinstance(node, ast.Call))
        return next((call.lineno for call in calls if uses.needs_device(call)), None)
    except RecursionError:
        return None


class _Uses:
    def __init__(self, tree: ast.Module, kind: str) -> None:
        self.kind = kind
        self.counts = bindings(tree)
        self.values: defaultdict[str, list[ast.expr]] = defaultdict(list)
        defaults = 0
        for node in ast.walk(tree):
            defaults += callee(node) == "set_default_device"
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self.values[name].append(value)
        self.one_default = defaults == 1
        self.by_default = False

    def needs_device(self, call: ast.Call) -> bool:
        name, last = dotted(call.func), callee(call)
        device = next((k.value for k in call.keywords if k.arg == "device"), None)
        if name == "torch.set_default_device":  # lazy: only the next tensor needs the device
            self.by_default = self.one_default and any(map(self._is_device, call.args))
            return False
        if name == f"torch.{self.kind}.{last}":
            return bool(_NEEDS_DRIVER.fullmatch(last))
        if _FACTORY.fullmatch(name) or (
            name.startswith(("nn.", "torch.nn.")) and _HOLDS_DATA.fullmatch(last)
        ):
            if device:
                return self._is_device(device)
            spread = any(k.arg is None for k in call.keywords)
            return self.by_default and not spread and not last.endswith("_like")
        if isinstance(call.func, ast.Attribute):
            targets = filter(None, [device, *call.args[:1]])
            moves = last == self.kind or (last == "to" and any(map(self._is_device, targets)))
            return moves and self._holds_data(call.func.value, frozenset())
        return False

    def _is_device(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=str(text)):
                return bool(re.fullmatch(rf"{self.kind}(:\d+)?", text))
            case ast.JoinedStr(values=[ast.Constant(value=text), *_]):
                return text == f"{self.kind}:"
            case ast.Call(args=[first, *_]) if dotted(node.func) == "torch.device":
                return self._is_device(first)
            case ast.Name(id=name) if self.counts[name] == 1:
                return any(map(self._is_device, self.values[name]))
        return False

    def _holds_data(self, node: ast.expr, seen: frozenset[str]) -> bool:
        """Is it a tensor or a layer with weights? False wherever that cannot be seen."""
        match node:
            case ast.Name(id=name) if name not in seen:
                values = self.values[name]
                known = 0 < len(values) == self.counts[name]
                return known and self._holds_data(values[0], seen | {name})
            case ast.BinOp(left=inner) | ast.Subscript(value=inner):
                return self._holds_data(inner, seen)
            case ast.Call(func=func):
                name, last = dotted(func), callee(node)
                if _HOLDS_DATA.fullmatch(last) or _FACTORY.fullmatch(name) or last == "from_numpy":
                    return True
                if last == "Sequential":
                    return any(self._holds_data(layer, seen) for layer in node.args)
                return isinstance(func, ast.Attribute) and self._holds_data(func.value, seen)
        return False
