"""The calls that account for a step in time or memory."""

import re
from collections import defaultdict
from collections.abc import Sequence

from torchwhen.analysis.cause.culprit import COULD_NOT_LOOK, Culprit, blame, not_found
from torchwhen.analysis.cause.sides import Sides, Watched
from torchwhen.model.cause import Phase, Share

_LEAST_SHARE, _SHARE_TO_BLAME = 0.1, 0.5
_DOES_NO_WORK = re.compile(
    r"empty|view|reshape|as_strided|expand|resolve_|resize|squeeze|transpose|\b(t|select|slice)$"
)
_Part = tuple[str, Phase]


def find(sides: Sides) -> Culprit:
    job = sides.job
    if job.metric == "number":
        return not_found("No call was looked for: --metric output finds one that changes a number.")
    order = {"amount": job.metric, "repeated": job.case.kernel or job.repeats_the_script}
    good, bad = sides.on_both("cost", profiled=[], **order)
    if not (good.notes("costs") and bad.notes("costs")):
        return COULD_NOT_LOOK
    before, after = _costs(good), _costs(bad)
    gains = {part: after[part] - before.get(part, 0) for part in after}
    gains = {part: gain for part, gain in gains.items() if gain > 0}
    whole = max(sum(gains.values()), _step(sides))
    parts = sorted((p for p in gains if gains[p] >= _LEAST_SHARE * whole), key=lambda p: -gains[p])
    if not parts:
        return not_found("No call was found: the step is spread thinly, or lies outside torch.")
    costs = sorted(bad.notes("costs")[0]["costs"], key=lambda cost: cost[-1])
    largest = {key: shapes for key, _, shapes, _ in costs if any(key == part[0] for part in parts)}
    old, new = (
        {note["key"]: note for note in run.notes("call")}
        for run in sides.on_both("cost", profiled=list(largest.items()), **order)
    )
    notes = {site["key"]: site for site in bad.notes("site")} | new
    shares = []
    for key, phase in parts:
        cause = blame(notes[key], "cost", phase).cause
        gone, come = (side.get(key, {}).get("operators", ()) for side in (old, new))
        shares.append(
            Share(
                call=cause.call or "",
                line=cause.line,
                phase=phase,
                share=gains[key, phase] / whole,
                good=before.get((key, phase), 0),
                bad=after[key, phase],
                operators_gone=_only_in(gone, come),
                operators_new=_only_in(come, gone),
            )
        )
    first = blame(notes[parts[0][0]], "cost", parts[0][1])
    if shares[0].share < _SHARE_TO_BLAME:
        first = not_found("No single call accounts for half of the step.")
    return Culprit(first.cause.having(shares=tuple(shares)), first.note)


def _costs(run: Watched) -> dict[_Part, float]:
    costs: dict[_Part, float] = defaultdict(float)
    for key, phase, _, cost in run.notes("costs")[0]["costs"]:
        costs[key, phase] += cost
    return costs


def _step(sides: Sides) -> float:
    """A script's own timing is of an unknown part of it, so it says nothing of the whole."""
    if not sides.step or sides.job.number:
        return 0.0
    return abs(sides.step.after_value - sides.step.before_value)


def _only_in(one: Sequence[str], other: Sequence[str]) -> tuple[str, ...]:
    """Before 1.7, the profiler's names lack their prefix."""
    known = {name.removeprefix("aten::") for name in other}
    telling = (name for name in one if other and not _DOES_NO_WORK.search(name))
    return tuple(name for name in telling if name.removeprefix("aten::") not in known)
