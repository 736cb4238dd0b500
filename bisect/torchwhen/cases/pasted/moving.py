"""Rewrite a script that was written for CUDA to run on the CPU. Every line keeps its number."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from .flow import callee, dotted
from .gpu import FAKED
from .lines import parse

_MENTION = re.compile(r"cuda|nccl|device_map", re.IGNORECASE)
_DEVICE = re.compile(r"cuda(?::(?:\d+|%[ds]|\{\w*\})?)?")
_BACKEND = re.compile(r"(?:cpu:gloo, ?)?(?:cuda:)?nccl(?:, ?cpu:gloo)?", re.IGNORECASE)
_TENSOR_TYPE = re.compile(r"torch\.cuda\.((?:sparse\.)?\w+Tensor)")
_GPU_NUMBER = re.compile(r"(?:\w*_)?(?:rank|gpu|gpu_id|device_id|device_index)", re.IGNORECASE)
_ASKS_FOR_A_GPU = re.compile(r"cuda|gpu|nccl", re.IGNORECASE)
_NO_CONTEXT = '__import__("contextlib").suppress()'
_STREAM = '__import__("unittest.mock").mock.MagicMock()'
_EVENT = (
    'type("Event", (), dict('
    'record=lambda self, *_: setattr(self, "at", __import__("time").perf_counter()), '
    "synchronize=lambda self: None, wait=lambda self, *_: None, query=lambda self: True, "
    "elapsed_time=lambda self, end: 1000 * (end.at - self.at)))()"
)
# What stands in for a call to each of these functions of torch.cuda.
_STAND_INS = {
    name: code
    for code, names in {
        "None": "init synchronize set_device reset_peak_memory_stats reset_max_memory_allocated "
        "set_per_process_memory_fraction set_stream nvtx.range_push nvtx.range_pop",
        '"cpu"': "current_device get_device_name",
        "True": "is_bf16_supported",
        _NO_CONTEXT: "device stream nvtx.range",
        _STREAM: "Stream current_stream default_stream",
        _EVENT: "Event",
    }.items()
    for name in names.split()
}
_ONLY_ON_A_GPU = re.compile(
    r"torch\.cuda\.(?:CUDAGraph|graph|make_graphed_callables|mem_get_info|get_device_properties"
    r"|get_device_capability|(?:max_)?memory_(?:allocated|reserved))|triton\.jit"
)


@dataclass(frozen=True)
class Moved:
    source: str
    stuck_at: int | None = None  # a line that has no meaning on a CPU; `source` is then as it was


@dataclass(frozen=True)
class _Edit:
    node: ast.expr | ast.stmt
    code: str
    needed: bool = True  # the script cannot run on a CPU without it
    keep: ast.expr | None = None  # a part at the node's start that stays, as `x` in `x.cuda()`


def move_to_cpu(source: str, ranks: int = 0) -> Moved:
    """A script that looks for a GPU before it uses one is left as it is."""
    tree = parse(source) if _MENTION.search(source) and not FAKED.search(source) else None
    if tree is None:
        return Moved(source)
    finder = _Finder(tree, ranks)
    try:
        edits = list(finder.edits(tree, optional=False))
    except RecursionError:
        return Moved(source)
    if finder.stuck_at or not any(edit.needed for edit in edits):
        return Moved(source, finder.stuck_at)
    moved = _apply(source, edits, tree)
    return Moved(moved if parse(moved) else source)


def move_argument(word: str) -> str:
    """`--device=cuda:0`, or `nccl`, on the script's command line."""
    option, equals, value = word.rpartition("=")
    return option + equals + (_moved_text(value) or value)


def _moved_text(text: str) -> str | None:
    if tensor_type := _TENSOR_TYPE.fullmatch(text):
        return f"torch.{tensor_type[1]}"
    return "cpu" if _DEVICE.fullmatch(text) else "gloo" if _BACKEND.fullmatch(text) else None


class _Finder:
    def __init__(self, tree: ast.Module, ranks: int) -> None:
        self.devices = ranks or (2 if any(callee(n) == "spawn" for n in ast.walk(tree)) else 1)
        self.stuck_at: int | None = None
        quiet = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Assign
        work = [statement for statement in tree.body if not isinstance(statement, quiet)]
        self.only_work = work[0] if len(work) == 1 and work[0] is tree.body[-1] else None

    def edits(self, node: ast.AST, *, optional: bool) -> Iterator[_Edit]:
        """`optional` holds in code that runs only with a GPU, and for words that name no device."""
        if isinstance(node, ast.Attribute) and _ONLY_ON_A_GPU.fullmatch(dotted(node)):
            self.stuck_at = self.stuck_at or (None if optional else node.lineno)
        if demand := self._demand(node):
            yield demand
        elif isinstance(node, ast.If | ast.IfExp | ast.BoolOp):
            test = node.values[0] if isinstance(node, ast.BoolOp) else node.test
            optional |= bool(_ASKS_FOR_A_GPU.search(ast.unparse(test)))
        replaced = {demand.node} if demand else set()
        for edit in self._own_edits(node):
            yield _Edit(edit.node, edit.code, edit.needed and not optional, edit.keep)
            if edit.node is node:
                if edit.keep:
                    yield from self.edits(edit.keep, optional=optional)
                return
            replaced.add(edit.node)
        for child in ast.iter_child_nodes(node):
            if getattr(child, "value", None) not in replaced and child not in replaced:
                yield from self.edits(child, optional=optional or _is_a_word(child, node))

    def _demand(self, node: ast.AST) -> _Edit | None:
        """A test without which the script stops, or does nothing. It is made to hold."""
        match node:
            case ast.Assert(test=test) if _is_gpu_check(test) or dotted(test).endswith(".is_cuda"):
                return _Edit(test, "True")
            case ast.If(test=ast.UnaryOp(op=ast.Not(), operand=check) as test, body=[*_, last]):
                return _Edit(test, "False") if _stops(last) and _is_gpu_check(check) else None
            case ast.If(test=test, orelse=[]) if node is self.only_work and _is_gpu_check(test):
                return _Edit(test, "True")
        return None

    def _own_edits(self, node: ast.AST) -> Iterator[_Edit]:
        match node:
            case ast.Constant(value=str(text)) if moved := _moved_text(text):
                yield _Edit(node, f'"{moved}"')
            case (
                ast.JoinedStr(values=[ast.Constant(value=str(text)), *_])
                | ast.BinOp(left=ast.Constant(value=str(text)))
                | ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"))
            ) if _DEVICE.fullmatch(text):
                yield _Edit(node, '"cpu"')
            case ast.Attribute() if moved := _moved_text(dotted(node)):
                yield _Edit(node, moved)
            case ast.Attribute(attr="NCCL", value=backend):
                yield _Edit(node, ".GLOO", keep=backend)
            case ast.Attribute() if dotted(node) == "torch.cuda.amp.autocast":
                yield _Edit(node, "torch.cpu.amp.autocast", needed=False)
            case ast.ImportFrom(module="torch.cuda.amp", names=names):
                homes = ("cpu" if alias.name == "autocast" else "cuda" for alias in names)
                imports = map(
                    "from torch.{}.amp import {}".format,
                    homes,
                    map(ast.unparse, names),
                    strict=True,
                )
                yield _Edit(node, "; ".join(imports), needed=False)
            case ast.Assign(targets=[target], value=value) if _is_gpu_number(value):
                if dotted(target).rpartition(".")[2].lower() == "device":
                    yield _Edit(value, '"cpu"', needed=False)
            case ast.Call():
                yield from self._call_edits(node)

    def _call_edits(self, call: ast.Call) -> Iterator[_Edit]:
        name, last = dotted(call.func), callee(call)
        if stand_in := name.startswith("torch.cuda.") and _STAND_INS.get(
            name.removeprefix("torch.cuda.")
        ):
            yield _Edit(call, stand_in)
        elif name == "torch.cuda.device_count":
            yield _Edit(call, str(self.devices), needed=False)
        elif last in ("cuda", "pin_memory") and isinstance(call.func, ast.Attribute):
            yield _Edit(call, ".cpu()", keep=call.func.value)
        elif name == "torch.device" and len(call.args) == 2 and _is_cuda(call.args[0]):
            yield _Edit(call, 'torch.device("cpu")')
        if last in ("to", "device") and call.args and _is_gpu_number(call.args[0]):
            yield _Edit(call.args[0], '"cpu"', needed=False)
        for keyword in call.keywords:
            if keyword.arg == "device" and _is_gpu_number(keyword.value):
                yield _Edit(keyword.value, '"cpu"', needed=False)
            elif keyword.arg == "pin_memory":
                yield _Edit(keyword.value, "False", needed=False)
            elif keyword.arg == "device_map":
                given = ast.unparse(keyword.value)
                yield _Edit(keyword.value, "None", needed=bool(re.search(r"cuda|\b\d\b", given)))
            elif keyword.arg in ("device_ids", "output_device") or (
                keyword.arg == "device_id" and last == "init_process_group"
            ):
                yield _Edit(keyword.value, "None", needed=False)


def _is_gpu_check(node: ast.expr) -> bool:
    asked = (dotted(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return not {"torch.cuda.is_available", "torch.cuda.device_count"}.isdisjoint(asked)


def _stops(node: ast.stmt) -> bool:
    return isinstance(node, ast.Raise) or (
        isinstance(node, ast.Expr) and callee(node.value) in ("exit", "quit")
    )


def _is_cuda(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value == "cuda"


def _is_gpu_number(node: ast.expr) -> bool:
    """Where torch wants a device, a whole number means that GPU."""
    match node:
        case ast.Constant(value=value):
            return type(value) is int
        case ast.BinOp(left=left, op=ast.Mod()):
            return _is_gpu_number(left)
        case ast.Call():
            return callee(node) in ("int", "get_rank")
    return bool(_GPU_NUMBER.fullmatch(dotted(node).rpartition(".")[2]))


def _is_a_word(node: ast.AST, parent: ast.AST) -> bool:
    """Is "cuda" here a label or one of several choices, and not yet the device that is used?"""
    if isinstance(node, ast.keyword):
        return node.arg in ("choices", "help")
    labelled = isinstance(parent, ast.Compare | ast.Subscript | ast.JoinedStr | ast.MatchValue)
    is_key = isinstance(parent, ast.Dict) and node in parent.keys
    printed = callee(parent) in ("print", "startswith", "hasattr", "add_argument")
    return isinstance(node, ast.Constant) and (labelled or is_key or printed)


def _apply(source: str, edits: list[_Edit], tree: ast.Module) -> str:
    data = source.encode(errors="replace")  # the tree's offsets count bytes
    rows = [0, *accumulate(len(row) + 1 for row in data.split(b"\n"))]

    def span(node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = rows[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return rows[node.lineno - 1] + node.col_offset, end

    # Before Python 3.12, a string inside an f-string needs the other kind of quote.
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr))
    in_double_quotes = {
        inner for node in strings if data[span(node)[1] - 1] == ord('"') for inner in ast.walk(node)
    }
    changes = []
    for edit in edits:
        start, end = span(edit.node)
        if edit.keep:  # brackets and comments may stand between it and the dot
            after = span(edit.keep)[1]
            start = after + _blank_comments(data[after:end]).index(b".")
        code = edit.code.replace('"', "'") if edit.node in in_double_quotes else edit.code
        changes.append((start, end, _over_lines(code, data.count(b"\n", start, end), edit)))
    parts, done = [], 0
    for start, end, code in sorted(changes):
        parts += [data[done:start], code.encode()]
        done = end
    return b"".join([*parts, data[done:]]).decode(errors="replace")


def _blank_comments(data: bytes) -> bytes:
    return re.sub(rb"#.*", lambda comment: b" " * len(comment[0]), data)


def _over_lines(code: str, count: int, edit: _Edit) -> str:
    """Give `code` as many line breaks as the text that it replaces."""
    breaks = "\n" * count
    if not count or isinstance(edit.node, ast.stmt):
        return code + breaks
    return f"{code[:-1]}{breaks})" if code.endswith(")") else f"({code}{breaks})"
