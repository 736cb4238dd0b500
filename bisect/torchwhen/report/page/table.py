"""A device's grid as the page draws it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchwhen.model.results import Cell, ChangeKind, Device, Matrix
from torchwhen.report import grid as layout
from torchwhen.report.grid import Grid, Row

# Each state has a sign of its own, so that the grid reads without colour.
SIGNS = {
    "pass": "✓",
    "crash": "C",
    "wrong": "W",
    "error": "E",
    "timeout": "T",
    "oom": "M",
    "unsupported": "u",
    "unavailable": "/",
    layout.NOT_RUN: "·",
}
STEP_SIGNS = {"up": "▲", "down": "▼"}
_WAYS = {"slower": "up", "grew": "up", "faster": "down", "shrank": "down"}
# In a longer grid, the few rows that fail would be lost among those that pass.
MOST_ROWS_IN_ORDER = 100
_Place = tuple[str | None, str | None, Device | None, str]  # case, variant, device, release


class Square(NamedTuple):
    classes: str
    label: str
    sign: str


@dataclass(frozen=True)
class Line:
    row: Row
    squares: tuple[Square, ...]
    keywords: str  # what a search finds, besides the name


@dataclass(frozen=True)
class Table:
    grid: Grid
    lines: tuple[Line, ...]  # none if nothing ran
    failures_first: bool


def tables(matrix: Matrix, grids: Sequence[Grid]) -> list[Table]:
    titles = {case.name: case.title for case in matrix.cases}
    news = {(n.case, n.variant, n.device, n.release): n.kind for n in matrix.news}
    stepped = steps(matrix)
    return [_table(grid, titles, news, stepped) for grid in grids]


def steps(matrix: Matrix) -> dict[_Place, tuple[str, str]]:
    """The way and the words of each step in time or memory, at the release that brought it."""
    found: dict[_Place, list[ChangeKind]] = defaultdict(list)
    for f in matrix.findings:
        for change in f.changes:
            if change.kind in _WAYS:
                found[f.case, f.variant, f.device, change.after].append(change.kind)
    # Where time and memory go opposite ways, the sign shows the worse.
    return {
        place: ("up" if "up" in map(_WAYS.get, kinds) else "down", ", ".join(kinds))
        for place, kinds in found.items()
    }


def legend(shown: Sequence[Table]) -> Iterator[tuple[str, Square]]:
    """Each state that occurs, with its meaning."""
    seen = {name for table in shown if table.lines for name in layout.legend(table.grid)}
    for name, meaning in layout.MEANINGS.items():
        if name in seen:
            said = meaning.removeprefix(f"{name}, so ")
            yield said, Square(_class(name), name, SIGNS[name])


def _table(
    grid: Grid,
    titles: Mapping[str, str],
    news: Mapping[_Place, str],
    stepped: Mapping[_Place, tuple[str, str]],
) -> Table:
    rows = grid.rows if grid.anything_ran else ()
    failing = {row.case for row in rows if any(map(layout.failed, row.cells))}
    failures_first = len(rows) > MOST_ROWS_IN_ORDER and bool(failing)
    if failures_first:
        rows = tuple(sorted(rows, key=lambda row: row.case not in failing))
    lines = []
    for row in rows:
        places = ((row.case, row.variant, grid.device, release) for release in grid.releases)
        squares = (
            _square(cell, news.get(place), stepped.get(place))
            for cell, place in zip(row.cells, places, strict=True)
        )
        details = dict.fromkeys(cell.detail for cell in row.cells if cell and layout.failed(cell))
        lines.append(Line(row, tuple(squares), " ".join([titles.get(row.case, ""), *details])))
    return Table(grid, tuple(lines), failures_first)


def _square(cell: Cell | None, news: str | None, step: tuple[str, str] | None) -> Square:
    name = cell.outcome if cell else layout.NOT_RUN
    classes = _class(name) + (" flaky" if cell and layout.is_flaky(cell) else "")
    label, sign = layout.state(cell), SIGNS[name]
    if step and name == "pass":
        way, kinds = step
        classes, label, sign = f"{classes} {way}", f"{label}, {kinds}", STEP_SIGNS[way]
    if news:
        classes, label = f"{classes} new", f"{label}, new {news}"
    return Square(classes, label, sign)


def _class(state: str) -> str:
    return state.replace(" ", "-")
