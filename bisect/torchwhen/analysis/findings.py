"""A search's answer becomes a finding: checked against rival causes, with all that was skipped."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.specifiers import SpecifierSet

from torchwhen.analysis.rivals import Holds, Rivalry, weigh_rivals
from torchwhen.analysis.row import Row
from torchwhen.common.text import ranges
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.metrics import MetricName
from torchwhen.model.release import Release
from torchwhen.model.results import Cell, Change, Finding, Matrix, Support, latest_date
from torchwhen.search.history import Answer, Boundary
from torchwhen.search.outputs import DEFAULT_TOLERANCE, output_diff, same_output
from torchwhen.search.signatures import alike, is_reworded

NOT_BLAMED = "torch is not blamed"


@dataclass(frozen=True)
class Found:
    """What a row amounts to."""

    findings: list[Finding]
    cells: list[Cell]
    support: Support | None = None


def in_table(matrix: Matrix, rows: Sequence[Found]) -> Matrix:
    cells = tuple(cell for row in rows for cell in row.cells)
    found = {
        "date": latest_date(cells),
        "findings": tuple(finding for row in rows for finding in row.findings),
        "support": tuple(row.support for row in rows if row.support),
        "cells": cells,
    }
    return matrix.model_copy(update=found)


def tolerance(row: Row) -> float:
    percent = row.lab.options.threshold
    return DEFAULT_TOLERANCE if percent is None else percent / 100


def make_finding(
    row: Row, answer: Answer, metric: MetricName, command: str, holds: Holds | None = None
) -> Finding:
    names, changes, blamed = row.history.names, [], []
    for boundary in answer.boundaries:
        rivalry = weigh_rivals(row, boundary, holds or partial(_holds, row, answer.followed))
        if rivalry.to_blame:
            blamed.append(
                f"The change between {names[boundary.before]} and {names[boundary.after]} follows"
                f" {'; '.join(rivalry.rivals)}: it goes away when both sides share that, so"
                f" {NOT_BLAMED}. Pin a package with --with, or Python with `requires-python`."
            )
        else:
            changes.append(_change(row, boundary, rivalry))
    status, summary = answer.status, answer.summary
    if blamed and not changes:
        status, summary = "inconclusive", blamed.pop(0)
    return Finding(
        case=row.job.case.name,
        variant=row.job.case.variant,
        device=row.job.device,
        metric=metric,
        status=status,
        summary=summary,
        failure=str(answer.followed or ""),
        changes=tuple(changes),
        notes=(*blamed, *answer.notes, *_remarks(row, answer)),
        not_run=tuple(n for n, seen in zip(names, row.history.attempts, strict=True) if not seen),
        command=command,
    )


def _change(row: Row, boundary: Boundary, rivalry: Rivalry) -> Change:
    def built_from(side: int) -> tuple[Release, str | None]:
        setup = row.typical(side).setup
        return row.releases[side], setup.commit if setup else None

    names = row.history.names
    before, after, diff = names[boundary.before], names[boundary.after], ""
    if row.job.metric == "output":
        old, new = (row.history.first(side).stdout for side in (boundary.before, boundary.after))
        diff = output_diff(old, new, (before, after), tolerance(row))
    if boundary.rewording:
        old, new = (f"{side.cause}: {side.message}" for side in boundary.rewording)
        diff = output_diff(old, new, (before, after), tolerance(row))
    return Change(
        kind=boundary.kind,
        before=before,
        after=after,
        untested=tuple(names[position] for position in boundary.untested),
        confidence=boundary.confidence,
        step=boundary.step,
        diff=diff,
        shared=rivalry.shared,
        rivals=rivalry.rivals,
        compare=row.lab.commits.between(*map(built_from, (boundary.before, boundary.after))),
    )


def _holds(
    row: Row, followed: Attempt | None, boundary: Boundary, side: int, shared: Job
) -> bool | None:
    """Whether one side still behaves as it did, or now as the other side does."""
    other = boundary.before + boundary.after - side
    own, others = row.typical(side, followed), row.typical(other, followed)
    same = _sameness(row)
    # The passing side's count is what it took to trust that the failure is absent.
    count = max(len(row.history.attempts[position]) for position in (side, other))
    if own.outcome == others.outcome or "timeout" in (own.outcome, others.outcome):
        count = min(count, 3)
    attempt = own
    for number in range(count):
        if number:  # the first has passed, so the others probably will
            row.lab.expect([(shared, row.releases[side], count)])
        attempt = row.attempt_as(shared, side, number, "on the other side's Python and packages")
        if attempt.outcome != "pass":
            break
    if same(attempt, others):
        return False
    # Python words some of its own errors differently from one version to the next.
    return True if same(attempt, own) or is_reworded(attempt, own) else None


def _sameness(row: Row) -> Callable[[Attempt, Attempt], bool]:
    if row.job.metric != "output":
        return alike
    return lambda a, b: alike(a, b) and same_output(a.stdout, b.stdout, tolerance(row))


def _remarks(row: Row, answer: Answer) -> Iterator[str]:
    """What a reader would otherwise miss in the cells."""
    names, followed = row.history.names, answer.followed
    groups: dict[str, list[str]] = defaultdict(list)
    for name, seen in zip(names, row.history.attempts, strict=True):
        for remark in dict.fromkeys(_remark(row, attempt, followed) for attempt in seen):
            if remark:
                groups[remark].append(name)
        declared = next((a.setup.declared_torch for a in seen if a.setup), None)
        if declared and not SpecifierSet(declared).contains(name, prereleases=True):
            groups[f"On {{}} the project's own torch{declared} was overridden."].append(name)
    for side in (side for edge in answer.boundaries for side in (edge.before, edge.after)):
        there = row.typical(side, followed)
        if followed and alike(there, followed) and there.lines != followed.lines:
            groups[f"On {{}} it is {there.detail}, which is taken for the same failure."].append(
                names[side]
            )
    for remark, releases in groups.items():
        yield remark.replace("{}", ranges(releases, names), 1)


def _remark(row: Row, attempt: Attempt, followed: Attempt | None) -> str | None:
    if attempt.lacks in ("package", "dependency"):
        return f"On {{}} a package is missing, which is no fault of torch's: {attempt.message}."
    if attempt.wrote:
        return f"On {{}} it changed {', '.join(attempt.wrote[:3])}, as --writable allows."
    if attempt.setup and attempt.setup.whole_because.startswith("it reached"):
        return "On {} it reached for GPU code, so it ran on a whole install."
    if attempt.failed and not attempt.lacks and row.job.metric != "outcome" and not followed:
        return f"On {{}} the outcome is `{attempt.outcome}`; --metric outcome would bisect that."
    return None
