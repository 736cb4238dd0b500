"""A script that stands alone, passes on the good side, and goes wrong on the bad."""

import ast
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torchwhen.analysis.cause import one_call
from torchwhen.analysis.cause.culprit import Culprit
from torchwhen.analysis.cause.forking import Forks, plain_job
from torchwhen.analysis.cause.reducing import reduce
from torchwhen.analysis.cause.sides import OutOfTime, Sides
from torchwhen.model.job import Job
from torchwhen.model.metrics import METRICS
from torchwhen.running.masking import mask_for

_SHORT_ENOUGH = 15  # lines, beyond which reducing the user's script is worth a try
_LEAST_RATIO = 1.3


@dataclass(frozen=True)
class Reproducer:
    script: str
    reduced: ast.Module | None = None  # what is left of the user's script, with its line numbers


def find(sides: Sides, culprit: Culprit, forks: Forks) -> Reproducer | None:
    if sides.step:
        script = one_call.measured(culprit)
        return Reproducer(script) if script and _costs_more(sides, script) else None
    making = one_call.asserting if "found" in culprit.note else one_call.failing
    script = making(culprit, forks)
    if script and not _holds_afresh(sides, script):
        script = None
    if script and script.count("\n") <= _SHORT_ENOUGH and "b64decode" not in script:
        return Reproducer(script)
    case = sides.job.case
    if sides.seen_bad.failed and case.source and not case.ranks:
        # Some time is kept back for the fresh runs.
        forks.sides = replace(sides, deadline=sides.deadline - min(20, sides.seconds_left / 3))
        with suppress(OutOfTime):
            start = f"import sys\nsys.argv[1:] = {list(case.argv)}\n" if case.argv else ""
            tree = reduce(case.source, lambda text: forks.fails_alike(start + text))
            reduced = f"{start}{ast.unparse(tree)}\n" if tree else ""
            is_shorter = reduced and (not script or len(reduced) < len(script))
            if is_shorter and _holds_afresh(sides, reduced):
                return Reproducer(reduced, tree)
    return Reproducer(script) if script else None


def _holds_afresh(sides: Sides, script: str) -> bool:
    """A fork shares its parent's memory, which can hide a crash or bring one on."""
    if _is_private(sides.job, script):
        return False
    job = plain_job(sides.job, script, sides.seen_bad)
    good, bad = sides.each(lambda side: sides.run(job, side), (sides.good, sides.bad))
    seen = sides.seen_bad
    expected = (seen.outcome, "wrong") if seen.outcome in ("pass", "error") else (seen.outcome,)
    return good.outcome == "pass" and bad.failed and bad.outcome in expected


def _is_private(job: Job, script: str) -> bool:
    """A call's arguments may hold a passed secret, or the path of one of this host's files."""
    paths = re.findall(r"""['"](/[^/'"]+/[^'"]+)['"]""", script)
    is_masked = mask_for(job, str)(script) != script
    return is_masked or f"{Path.home()}/" in script or any(map(os.path.lexists, paths))


def _costs_more(sides: Sides, script: str) -> bool:
    if _is_private(sides.job, script):
        return False
    job = replace(plain_job(sides.job, script, sides.seen_bad), metric=sides.job.metric)
    values = []
    for side in (sides.good, sides.bad, sides.bad, sides.good):
        sample = sides.run(job, side).sample
        values.append((sample and sample.value(job.metric)) or 0.0)
    floor = METRICS[job.metric].floor
    return min(values[1:3]) > _LEAST_RATIO * max(values[0], values[3], floor)
