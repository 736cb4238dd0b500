"""A search's answer becomes a finding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchwhen.analysis import remarks, rivals
from torchwhen.analysis.row import Row, Search
from torchwhen.model.release import Release
from torchwhen.model.results import Cell, Change, Finding, Matrix, Support, latest_date
from torchwhen.search.history import Boundary
from torchwhen.search.printed import output_diff

# Each adds to a finding, in a matrix as in a bisect.
STEPS: tuple[Callable[[Search, Finding], Finding], ...] = (rivals.weigh, remarks.add)


@dataclass(frozen=True)
class Found:
    """What a row amounts to."""

    findings: list[Finding]
    cells: list[Cell]
    support: Support | None = None


def in_table(matrix: Matrix, rows: Sequence[Found]) -> Matrix:
    cells = tuple(cell for row in rows for cell in row.cells)
    return matrix.having(
        date=latest_date(cells),
        findings=tuple(finding for row in rows for finding in row.findings),
        support=tuple(row.support for row in rows if row.support),
        cells=cells,
    )


def make_finding(search: Search) -> Finding:
    row, answer = search.row, search.answer
    finding = Finding(
        case=row.job.case.name,
        variant=row.job.case.variant,
        device=row.job.device,
        metric=search.metric,
        status=answer.status,
        summary=answer.summary,
        failure=str(answer.followed or ""),
        changes=tuple(_change(row, boundary) for boundary in answer.boundaries),
        notes=answer.notes,
        not_run=row.history.untried_names,
        command=row.bisect_command(search.metric),
    )
    for step in STEPS:
        finding = step(search, finding)
    return finding


def _change(row: Row, boundary: Boundary) -> Change:
    def built_from(side: int) -> tuple[Release, str | None]:
        setup = row.typical(side).setup
        return row.releases[side], setup.commit if setup else None

    names = row.names
    before, after, diff = names[boundary.before], names[boundary.after], ""
    if boundary.outputs:
        diff = output_diff(*boundary.outputs, (before, after), row.tolerance)
    if boundary.rewording:
        old, new = (f"{side.cause}: {side.message}" for side in boundary.rewording)
        diff = output_diff(old, new, (before, after), row.tolerance)
    return Change(
        kind=boundary.kind,
        before=before,
        after=after,
        untested=tuple(names[position] for position in boundary.untested),
        confidence=boundary.confidence,
        step=boundary.step,
        diff=diff,
        compare=row.commits.between(*map(built_from, (boundary.before, boundary.after))),
    )
