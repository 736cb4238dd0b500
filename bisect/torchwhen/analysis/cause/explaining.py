"""A change's cause, step by step for as long as the time budget lasts."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from torchwhen.analysis.cause import (
    costly_call,
    differing_call,
    failing_call,
    functions,
    remaining_call,
    reproducers,
    stages,
    workarounds,
)
from torchwhen.analysis.cause.culprit import Culprit
from torchwhen.analysis.cause.forking import Forks
from torchwhen.analysis.cause.sides import OutOfTime, Runner, Sides
from torchwhen.analysis.row import Search
from torchwhen.common.text import duration
from torchwhen.model.cause import Cause
from torchwhen.model.metrics import METRICS
from torchwhen.model.results import Change

_COMMITS = "https://github.com/search?type=commits&q="


def explain_change(
    search: Search, change: Change, runner: Runner, scratch: Path, seconds: float
) -> Cause:
    sides = _sides(search, change, runner, scratch, time.monotonic() + seconds)
    if not sides:
        return Cause(notes=("No cause was looked for: neither side passes.",))
    cause, due = Cause(), ["the call", "a reproducer", "workarounds", "torch's functions"]
    reproducer = None
    try:
        with Forks(sides) as forks:
            culprit = _culprit(sides, forks)
            cause = culprit.cause.having(history=_history(culprit))
            del due[0]
            # Reducing can take any time, so it leaves some for the rest.
            early = replace(sides, deadline=sides.deadline - sides.seconds_left / 3)
            with suppress(OutOfTime):
                reproducer = reproducers.find(early, culprit, forks)
                cause = _with_a_reproducer(cause, reproducer.script if reproducer else None)
                del due[0]
        # A cure proves nothing unless the same run without it shows the change.
        can_cure = sides.job.metric != "number" and sides.shows(sides.watch(sides.bad).attempt)
        if can_cure:
            cause = cause.having(workarounds=tuple(workarounds.find(sides, culprit)))
        else:
            cause = cause.having(notes=(*cause.notes, "No workaround could be put to the test."))
        due.remove("workarounds")
        differing, patches = functions.find(sides, confirm=bool(can_cure))
        cause = cause.having(functions=tuple(differing), workarounds=(*cause.workarounds, *patches))
        if sides.seconds_left > 0:
            due.remove("torch's functions")
    except OutOfTime:
        pass
    # Values that differ have been tested in a way of their own; what is left proves less.
    may_remain = not cause.call and sides.seen_bad.outcome != "wrong"
    tree = reproducer.reduced if reproducer and may_remain else None
    if tree and (left := remaining_call.find(tree, cause.functions)):
        cause = cause.having(call=left.call, line=left.line, phase=left.phase, notes=())
    if due:
        note = f"Time ran out for {', '.join(due)}. --budget allows more than {duration(seconds)}."
        return cause.having(notes=(*cause.notes, note))
    return cause


def _culprit(sides: Sides, forks: Forks) -> Culprit:
    if compiled := stages.find(sides):
        return compiled
    sides = replace(sides, backend="none")
    if sides.step:
        return costly_call.find(sides)
    failing = failing_call.find(sides, forks) if sides.seen_bad.failed else None
    return failing or differing_call.find(sides)


def _with_a_reproducer(cause: Cause, script: str | None) -> Cause:
    if script:
        return cause.having(reproducer=script)
    return cause.having(notes=(*cause.notes, "No reproducer was found that stands alone."))


def _history(culprit: Culprit) -> str:
    operator = culprit.note.get("call", "").rpartition(".")[2].strip("_")
    return _COMMITS + quote(f"repo:pytorch/pytorch {operator}") if operator else ""


def _sides(
    search: Search, change: Change, runner: Runner, scratch: Path, deadline: float
) -> Sides | None:
    row, job = search.row, search.row.job
    good, bad = row.position(change.before), row.position(change.after)
    is_better = change.step.ratio < 1 if change.step else change.kind == "fixed"
    if not METRICS[job.metric].lower_is_better:
        named_good, named_bad = search.question.good, search.named_bad
        is_better = named_bad <= good if named_bad is not None else (named_good or 0) >= bad
    if is_better:
        good, bad = bad, good
    if change.tests:
        job = replace(job, only=change.tests[:1])
        seen = [runner(job, row.releases[side]) for side in (good, bad)]
    else:
        seen = [row.typical(good), row.typical(bad, search.answer.followed)]
    if seen[0].outcome != "pass":
        return None
    if seen[1].outcome == "timeout":  # each watched run would wait as long again
        started = time.monotonic()
        runner(job, row.releases[good])
        job = replace(job, timeout=min(job.timeout, 3 + 2 * (time.monotonic() - started)))
    releases = row.releases[good], row.releases[bad]
    there = row.history.attempts[bad]
    escapes = sum(each.outcome == "pass" for each in there) if seen[1].failed else 0
    # Enough runs that a failure which comes and goes would escape them all once in a hundred.
    repeats = math.ceil(math.log(0.01) / math.log(escapes / len(there))) if escapes else 1
    return Sides(
        job,
        *releases,
        seen[0],
        seen[1],
        search.answer.same,
        change.step,
        runner,
        scratch,
        deadline,
        repeats,
    )
