"""What each cell opens, as data for the page's script."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from torchwhen.model.metrics import METRICS, Sample
from torchwhen.model.results import Cell, Device, Setup
from torchwhen.report import words
from torchwhen.report.escape import plain
from torchwhen.report.grid import MEANINGS, NOT_RUN, Grid, Row
from torchwhen.report.page.entries import Entry
from torchwhen.report.page.table import Table

# Where it goes in the dialog, its label and its text.
Fact = tuple[Literal["result", "command", "output", "environment"], str, str]
_MEASURED = [name for name, metric in METRICS.items() if metric.follows == "number"]


def evidence(tables: Sequence[Table], entries: Mapping[str, Sequence[Entry]]) -> dict[str, object]:
    """`cells[device][row][column]` lists positions in `facts`.

    A fact's text is cut wherever it names the cell's release, and the script joins it again. So a
    row's cells share their command, and a page of many rows is a third of the size.
    """
    positions: dict[tuple[str, ...], int] = {}

    def stored(facts: Iterator[Fact], release: str) -> list[int]:
        cut = ((place, label, *text.split(release)) for place, label, text in facts if text)
        return [positions.setdefault(fact, len(positions)) for fact in cut]

    def row_of(row: Row, grid: Grid) -> list[list[int]]:
        command = _findings_command(row, grid.device, entries[row.case])
        pairs = zip(row.cells, grid.releases, strict=True)
        return [stored(_facts(cell, command), release) for cell, release in pairs]

    cells = {t.grid.device: [row_of(line.row, t.grid) for line in t.lines] for t in tables}
    return {"cells": cells, "facts": [list(map(plain, fact)) for fact in positions]}


def _findings_command(row: Row, device: Device, entries: Sequence[Entry]) -> str:
    """A control variant has no finding, and gets its case's."""
    findings = [f for entry in entries for f in entry.findings if f.device == device]
    wanted = (row.variant, None)
    return next((f.command for v in wanted for f in findings if f.variant == v and f.command), "")


def _facts(cell: Cell | None, findings_command: str) -> Iterator[Fact]:
    if cell is None:
        yield "result", "Outcome", MEANINGS[NOT_RUN]
    else:
        yield "result", "Outcome", f"{cell.outcome}: {MEANINGS[cell.outcome]}"
        yield "result", "Detail", cell.detail
        if cell.attempts:
            yield "result", "Attempts", f"{cell.outcome} in {cell.matching} of {cell.attempts}"
        yield "result", "Samples", "\n".join(map(_sample, cell.samples))
        yield "output", "Stack", cell.stack
        yield "output", "Standard output", cell.stdout
        yield "output", "Standard error", cell.stderr
        yield from _environment(cell.setup) if cell.setup else ()
        yield "environment", "Date", cell.date or ""
    if cell and cell.command:
        yield "command", "Run it again", cell.command
    else:
        yield "command", "The finding's command", findings_command


def _sample(sample: Sample) -> str:
    return ", ".join(words.amount(v, m) for m in _MEASURED if (v := sample.value(m)) is not None)


def _environment(setup: Setup) -> Iterator[Fact]:
    because = f" ({setup.whole_because})" if setup.whole_because else ""
    packages = (f"{name} {version}" for name, version in sorted(setup.dependencies.items()))
    yield "environment", "Wheel", f"{setup.wheel} from {setup.source}"
    yield "environment", "Build", setup.build + because
    yield "environment", "CUDA", setup.cuda or ""
    yield "environment", "Commit", setup.commit or ""
    yield "environment", "Python", setup.python
    yield "environment", "Packages", ", ".join(packages)
    yield "environment", "Host", f"{setup.host}, {setup.runner} runner"
