"""A cause as paragraphs, shortest first. Each is plain text, with the code that goes under it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from torchwhen.common.text import some_of
from torchwhen.model.cause import Cause, Layout, Share
from torchwhen.model.metrics import MetricName
from torchwhen.report import words

_DIFFERENCES = {
    "result": "It is the first call that gives another result from the same inputs",
    "rounding": "Its results differ only by rounding, which then accumulates",
    "random": "It draws other random numbers from the same seed",
}
_DIFFS_SHOWN, _FUNCTIONS_NAMED = 2, 8


class Paragraph(NamedTuple):
    text: str
    code: str = ""
    language: str = "python"


def paragraphs(cause: Cause, metric: MetricName) -> Iterator[Paragraph]:
    yield from map(Paragraph, _call(cause))
    yield from (Paragraph(_share(share, metric)) for share in cause.shares)
    yield from _functions(cause)
    if cause.history:
        yield Paragraph(f"Upstream commits that name the operator: {cause.history}")
    if cause.reproducer:
        yield Paragraph("A reproducer, which ran on both sides:", cause.reproducer)
    for each in cause.workarounds:
        about = f" {each.about}:" if each.about else ""
        yield Paragraph(f"A workaround, which ran on both sides.{about}", each.code)
    yield from map(Paragraph, cause.notes)


def _call(cause: Cause) -> Iterator[str]:
    if not cause.call:
        return
    what = f"the backward of {cause.call}" if cause.phase == "backward" else cause.call
    where = f" at {cause.file}:{cause.line}" if cause.file else f" at line {cause.line}"
    within = f", in the module {cause.module}" if cause.module else ""
    yield f"The call: {what}{where if cause.line else ''}{within}."
    if cause.stage:
        yield f"The first stage of compiling that shows it is {cause.stage}."
    if said := _DIFFERENCES.get(cause.difference or ""):
        is_finite = cause.error and math.isfinite(cause.error)
        yield f"{said} (by {cause.error:.2g} of its largest value)." if is_finite else f"{said}."
    if cause.inputs:
        yield f"Its inputs: {some_of(list(map(_layout, cause.inputs)), 6)}."


def _layout(tensor: Layout) -> str:
    return f"{tensor.dtype} {list(tensor.shape)} with strides {list(tensor.strides)}"


def _share(share: Share, metric: MetricName) -> str:
    what = f"the backward of {share.call}" if share.phase == "backward" else share.call
    amounts = " to ".join(words.amount(value, metric) for value in (share.good, share.bad))
    gone, new = (
        some_of(names, 5) or "nothing" for names in (share.operators_gone, share.operators_new)
    )
    beneath = f" Beneath it, {gone} became {new}." if gone != new else ""
    return f"{share.share:.0%} of the step is {what} at line {share.line}: {amounts}.{beneath}"


def _functions(cause: Cause) -> Iterator[Paragraph]:
    confirmed = [function for function in cause.functions if function.confirmed]
    for function in confirmed[:_DIFFS_SHOWN]:
        text = f"Putting {function.name} back, in {function.file}, cures it:"
        yield Paragraph(text, function.diff, "diff")
    if others := [function.name for function in cause.functions if not function.confirmed]:
        names = some_of(others, _FUNCTIONS_NAMED)
        yield Paragraph(f"These Python functions of torch's ran and differ, unconfirmed: {names}.")
