"""Put a wrapper round each of torch's operations. This works on every release, as modes do not."""

import functools
import re
import sys
import types
from typing import Any, Callable, Dict, Iterator, List, Tuple

Function = Callable[..., Any]
Watch = Callable[[str, Function, Tuple[Any, ...], Dict[str, Any]], Any]

_NAMESPACES = ("torch.nn.functional", "torch.nn.init", "torch.linalg", "torch.fft", "torch.special")
_OPERATORS = re.compile(
    r"__[ri]?(add|sub|mul|matmul|(true|floor)?div|mod|pow|and|or|xor|[lr]shift)__"
    r"|__(eq|ne|lt|le|gt|ge|neg|abs|invert|[gs]etitem|repr)__"
)
# These only ask about a tensor, or they call the user's code, whose own calls must be watched.
_LEFT_ALONE = re.compile(
    r"(is|has|register|get|set_(?!$)|share|record|retain|storage|untyped|cudnn_is|result_type"
    r"|dim|size|stride|numel|nelement|ndimension|element_size|data_ptr|backward|as_subclass"
    r"|requires_grad|apply|map2?_|handle_torch|boolean_dispatch|assert_int|calculate_gain"
    r"|reinforce|rename|names)(_|$|(?<=_))"
)
_IN_PYTHON = ("torch.functional", "torch.serialization")

_replaced: List[Tuple[Any, str, Any, Any]] = []  # owner, name, what it held and the wrapper
_INHERITED = object()


class _Wrapper:
    """Equal to what it wraps, for the tables that are keyed by torch's functions."""

    def __init__(self, name: str, original: Function, watch: Watch) -> None:
        self._parts = name, original, watch
        functools.update_wrapper(self, original)

    def __call__(*args: Any, **kwargs: Any) -> Any:  # `self` is also the name of an argument
        name, original, watch = args[0]._parts
        return watch(name, original, args[1:], kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self._parts[1] == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self._parts[1])

    def __repr__(self) -> str:
        return repr(self._parts[1])

    def __reduce__(self) -> Any:
        module, _, name = self._parts[0].rpartition(".")
        return getattr, (_Imported(module), name)


class _Imported:
    def __init__(self, module: str) -> None:
        self._module = module

    def __reduce__(self) -> Any:
        import importlib

        return importlib.import_module, (self._module,)


def _wrapped(name: str, original: Function, watch: Watch, is_method: bool) -> Function:
    if not is_method and isinstance(original, types.BuiltinFunctionType):
        return _Wrapper(name, original, watch)  # a function would bind as a class's attribute

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return watch(name, original, args, kwargs)

    return wrapper


def wrap(torch: Any, watch: Watch) -> None:
    """From now on, `watch` gets each call, and must make it."""
    for owner, name, full_name in list(_operations(torch)):
        is_method = isinstance(owner, type)
        wrapper = _wrapped(full_name, getattr(owner, name), watch, is_method)
        _replaced.append((owner, name, vars(owner).get(name, _INHERITED), wrapper))
    switch(on=True)
    _mend_defaults(torch.nn)


def switch(on: bool) -> None:
    for owner, name, original, wrapper in _replaced:
        held = vars(owner).get(name, _INHERITED)
        if on and held is original:
            setattr(owner, name, wrapper)
        elif not on and held is wrapper and original is _INHERITED:
            delattr(owner, name)
        elif not on and held is wrapper:
            setattr(owner, name, original)


def _mend_defaults(nn: Any) -> None:
    """A Transformer layer takes its fast path only if its default `activation is F.relu`."""
    wrappers = {id(old): new for owner, _, old, new in _replaced if owner is nn.functional}
    for layer in vars(nn).values():
        constructor = vars(layer).get("__init__") if isinstance(layer, type) else None
        if constructor and getattr(constructor, "__defaults__", None):
            defaults = constructor.__defaults__
            constructor.__defaults__ = tuple(wrappers.get(id(each), each) for each in defaults)


def _operations(torch: Any) -> Iterator[Tuple[Any, str, str]]:
    native = {name for name in dir(torch._C._VariableFunctions) if not name.startswith("__")}
    for name, value in vars(torch).items():
        in_python = _is_function(value) and value.__module__ in _IN_PYTHON
        known = name in native or in_python
        if known and _is_function(value) and not _LEFT_ALONE.match(name.lstrip("_")):
            yield torch, name, "torch." + name
    for module in filter(None, map(sys.modules.get, _NAMESPACES)):
        for name, value in vars(module).items():
            if _is_function(value) and _is_public(name):
                yield module, name, module.__name__ + "." + name
    recurrent = getattr(sys.modules.get("torch.nn.modules.rnn"), "_VF", None)
    for name in ("lstm", "gru", "lstm_cell", "gru_cell", "rnn_tanh", "rnn_relu"):
        if hasattr(recurrent, name):
            yield recurrent, name, "torch." + name
    for name in dir(torch.Tensor):
        value = next(vars(each)[name] for each in torch.Tensor.__mro__ if name in vars(each))
        is_method = isinstance(value, (types.FunctionType, type(str.join), type(str.__add__)))
        if is_method and (_is_public(name) or _OPERATORS.fullmatch(name)):
            yield torch.Tensor, name, "torch.Tensor." + name
    # Each release's optimizers make other calls, so a step counts as one. L-BFGS runs the model.
    for name, value in vars(torch.optim).items():
        if isinstance(value, type) and "step" in vars(value) and name not in ("Optimizer", "LBFGS"):
            yield value, "step", "torch.optim.{}.step".format(name)


def _is_function(value: object) -> bool:
    return type(value) in (types.FunctionType, types.BuiltinFunctionType)


def _is_public(name: str) -> bool:
    return not name.startswith("_") and not _LEFT_ALONE.match(name)
