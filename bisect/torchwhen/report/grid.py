"""A matrix's cells as rows by releases, for every kind of page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd
from packaging.version import InvalidVersion, Version

from torchwhen.common.text import ranges, some_of
from torchwhen.model.results import FAILURES, CaseInfo, Cell, Device, Finding, Matrix
from torchwhen.report import words

NOT_RUN = "not run"
MEANINGS = {
    "pass": "exit status 0",
    "crash": "killed by a signal",
    "wrong": "a check of the result failed",
    "error": "any other exception or exit status",
    "timeout": "reached the time limit",
    "oom": "ran out of memory",
    "unsupported": "the release predates an API that the script needs",
    "unavailable": "could not run here",
    NOT_RUN: "not run, so nothing is known",
}

FLAKY = "seen in only k of n attempts"
_ROWS_NAMED = 8


@dataclass(frozen=True)
class Row:
    case: str
    variant: str | None
    cells: tuple[Cell | None, ...]  # one for each of the grid's releases; None did not run

    @property
    def label(self) -> str:
        first = next(filter(None, self.cells), None)
        return words.subject(first) if first else self.case


@dataclass(frozen=True)
class Grid:
    device: Device
    releases: tuple[str, ...]
    rows: tuple[Row, ...]

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row.cells if cell]

    @property
    def anything_ran(self) -> bool:
        return any(map(ran, self.cells))

    @property
    def has_flaky(self) -> bool:
        return any(map(is_flaky, self.cells))


@dataclass(frozen=True)
class Absence:
    """One reason for `unavailable` cells, and which they are."""

    reason: str
    where: str


def grids(matrix: Matrix) -> list[Grid]:
    """One for each device, all with the same columns."""
    releases = columns(matrix)
    devices = dict.fromkeys([*matrix.devices, *sorted({cell.device for cell in matrix.cells})])
    return [Grid(device, releases, _rows(matrix, device, releases)) for device in devices]


def columns(matrix: Matrix) -> tuple[str, ...]:
    return in_version_order([*matrix.releases, *(cell.release for cell in matrix.cells)])


def in_version_order(releases: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(releases), key=_version_key))


def cases(matrix: Matrix) -> list[CaseInfo]:
    """The matrix's cases, then any that only a cell or a finding names."""
    named = {cell.case for cell in matrix.cells} | {finding.case for finding in matrix.findings}
    undescribed = sorted(named - {case.name for case in matrix.cases})
    # A command's rows are its tests.
    listed = [case for case in matrix.cases if case.name in named or not (matrix.support and named)]
    return [*listed, *(CaseInfo(name=name) for name in undescribed)]


def findings_by_case(matrix: Matrix) -> defaultdict[str, list[Finding]]:
    found = defaultdict(list)
    for finding in matrix.findings:
        found[finding.case].append(finding)
    return found


def skipped(finding: Finding, releases: Iterable[str]) -> str:
    """The releases that a finding did not run, in few words."""
    listed = ranges(finding.not_run, in_version_order([*releases, *finding.not_run]))
    return listed if listed.count(",") < 6 else f"{len(finding.not_run)} releases"


def ran(cell: Cell | None) -> bool:
    return cell is not None and cell.outcome != "unavailable"


def failed(cell: Cell | None) -> bool:
    return cell is not None and cell.outcome in FAILURES


def is_flaky(cell: Cell) -> bool:
    return 0 < cell.matching < cell.attempts


def state(cell: Cell | None) -> str:
    """All that a table says of a position."""
    if cell is None:
        return NOT_RUN
    return words.tally(cell) if is_flaky(cell) else cell.outcome


def legend(grid: Grid) -> dict[str, str]:
    """The meanings of the states that occur."""
    seen = {c.outcome if c else NOT_RUN for row in grid.rows for c in row.cells}
    return {name: meaning for name, meaning in MEANINGS.items() if name in seen}


def absences(grid: Grid) -> list[Absence]:
    by_reason: dict[str, list[Cell]] = defaultdict(list)
    for cell in grid.cells:
        if not ran(cell):
            by_reason[cell.detail].append(cell)
    columns_of = {row.label: {cell.release for cell in row.cells if cell} for row in grid.rows}
    heights = Counter(cell.release for cell in grid.cells)
    return [
        Absence(reason or "no reason was recorded", _where(cells, grid, columns_of, heights))
        for reason, cells in by_reason.items()
    ]


def _where(
    cells: Sequence[Cell], grid: Grid, columns_of: dict[str, set[str]], heights: Counter[str]
) -> str:
    """Empty where the reason covers every cell. `heights` counts each release's cells."""
    if len(cells) == heights.total():
        return ""
    releases = {cell.release for cell in cells}
    spans = ranges(list(releases), grid.releases)
    if len(cells) == sum(heights[release] for release in releases):
        return spans
    subjects = list(dict.fromkeys(map(words.subject, cells)))
    names = some_of(subjects, _ROWS_NAMED)
    if len(cells) == sum(len(columns_of[subject]) for subject in subjects):
        return names
    whole = len(cells) == sum(len(columns_of[subject] & releases) for subject in subjects)
    return f"{names} on {'' if whole else 'some of '}{spans}"


def _rows(matrix: Matrix, device: Device, releases: Sequence[str]) -> tuple[Row, ...]:
    cells = [cell for cell in matrix.cells if cell.device == device]
    seen: dict[str, set[str | None]] = defaultdict(set)
    for cell in cells:
        seen[cell.case].add(cell.variant)
    keys = [(case.name, v) for case in cases(matrix) for v in _variants(case, seen[case.name])]
    row_of = {key: number for number, key in enumerate(keys)}
    column_of = {release: number for number, release in enumerate(releases)}
    # The frame holds positions, not names: pandas' strings may refuse a lone surrogate.
    places = pd.DataFrame(
        [(row_of[c.case, c.variant], column_of[c.release], n) for n, c in enumerate(cells)],
        columns=["row", "column", "cell"],
        dtype=int,
    )
    table = (
        places.drop_duplicates(["row", "column"], keep="last")
        .pivot(index="row", columns="column", values="cell")
        .reindex(index=range(len(keys)), columns=range(len(releases)))
    )
    return tuple(
        Row(*key, tuple(None if n < 0 else cells[n] for n in numbers))
        for key, numbers in zip(keys, table.fillna(-1).to_numpy(int).tolist(), strict=True)
    )


def _variants(case: CaseInfo, seen: set[str | None]) -> list[str | None]:
    """Those with cells, as declared. A case with none keeps one row, to show it did not run."""
    order = dict.fromkeys([None, *case.variants, *sorted(seen, key=str)])
    return [variant for variant in order if variant in seen] or [None]


@cache
def _version_key(release: str) -> tuple[bool, Version, str]:
    try:
        return False, Version(release), release
    except InvalidVersion:  # a wheel or an interpreter, named by its path
        return True, Version("0"), release
