"""Ways round a change, each of which is offered only once it has run on both sides."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import compress

from torchwhen.analysis.cause.culprit import Culprit
from torchwhen.analysis.cause.sides import OutOfTime, Sides
from torchwhen.analysis.cause.tensors import dense_strides
from torchwhen.model.cause import Workaround

_SWITCHES = {  # each with the calls that it can matter to
    "torch.backends.mkldnn.enabled = False": r"conv|linear|mm|matmul|lstm|gelu|norm|pool|einsum",
    "torch.backends.cuda.enable_flash_sdp(False)": r"attention|Transformer",
    "torch.backends.mha.set_fastpath_enabled(False)": r"attention|[tT]ransformer",
    "torch.backends.cudnn.enabled = False": r"conv|lstm|gru|rnn|norm",
    "torch.set_num_threads(1)": "",
}
_CAPABILITY = "ATEN_CPU_CAPABILITY"
_WITH_OTHER_INPUTS = """\
original = {call}
def adapt(x):
    return {adapted} if torch.is_tensor(x){only} else x
def replacement(*args, **kwargs):
    result = original(*map(adapt, args), **{{name: adapt(x) for name, x in kwargs.items()}})
    return {returned}
{call} = replacement"""
_COMPILING_LESS = """\
original = torch.compile
torch.compile = lambda model=None, **_: original(model, backend={backend!r})"""


def find(sides: Sides, culprit: Culprit) -> list[Workaround]:
    def is_good(each: Workaround) -> bool:
        if each.code.startswith("#"):
            return works(sides, "", {_CAPABILITY: "default"})
        return works(sides, each.code)

    candidates = list(_candidates(sides, culprit))
    return list(compress(candidates, sides.each(is_good, candidates)))


def works(sides: Sides, code: str, variables: Mapping[str, str] | None = None) -> bool:
    run = partial(sides.watch, code=code, variables=variables)
    try:
        is_cured = sides.stays_away(partial(run, sides.bad))
        return is_cured and sides.shows(run(sides.good).attempt) is False
    except OutOfTime:
        return False


def _candidates(sides: Sides, culprit: Culprit) -> Iterator[Workaround]:
    cause, call = culprit.cause, culprit.note.get("call", "")
    if cause.stage:
        for backend in {"inductor": ["aot_eager"], "aot-autograd": ["eager"]}.get(cause.stage, []):
            yield Workaround(code=_COMPILING_LESS.format(backend=backend), about="Compile less")
        return
    for code, calls in _SWITCHES.items():
        is_for_the_device = "cudnn" not in code or sides.job.device == "cuda"
        if is_for_the_device and (not cause.call or re.search(calls, f"{cause.call} {call}")):
            yield Workaround(code=code)
    if cause.difference != "cost" and sides.seen_bad.outcome != "error":
        yield Workaround(code=f"# Before Python starts: export {_CAPABILITY}=default")
    if not call or ".optim." in call or (call.endswith("_") and not call.endswith("__")):
        return
    if any(each.strides != dense_strides(each.shape) for each in cause.inputs):
        adapted = "x.reshape(-1).clone().view(x.shape)"  # `contiguous` leaves some strides alone
        code = _WITH_OTHER_INPUTS.format(call=call, adapted=adapted, only="", returned="result")
        yield Workaround(code=code, about="Give it contiguous inputs")
    for dtype in [each.dtype for each in cause.inputs if "float" in each.dtype][:1]:
        wider = "float64" if dtype == "float32" else "float32"
        is_wider = f"getattr(result, 'dtype', None) == torch.{wider}"
        code = _WITH_OTHER_INPUTS.format(
            call=call,
            adapted=f"x.to(torch.{wider})",
            only=f" and x.dtype == torch.{dtype}",
            returned=f"result.to(torch.{dtype}) if {is_wider} else result",
        )
        yield Workaround(code=code, about=f"Compute it in {wider}")
