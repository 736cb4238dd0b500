"""A matrix's grid as CSV: one line for each case, variant, device and release."""

import csv
import functools
import io
import re

from torchwhen.model.results import Cell, Matrix
from torchwhen.report import grid as layout
from torchwhen.report.escape import one_line
from torchwhen.report.measures import reading

COLUMNS = (
    *("case", "variant", "device", "release", "outcome", "detail", "matching", "attempts"),
    *("seconds", "peak_bytes", "python", "build", "host", "date"),
)
# Where the list separator is a semicolon, a spreadsheet starts a new field after each one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def matrix_csv(matrix: Matrix) -> str:
    """With a BOM, without which Excel does not read it as UTF-8."""
    text, as_text = io.StringIO(), functools.cache(_as_text)
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for grid in layout.grids(matrix):
        for row in grid.rows:
            names = {"case": row.case, "variant": row.variant, "device": grid.device}
            for release, cell in zip(grid.releases, row.cells, strict=True):
                line = {**names, "release": release, **_facts(cell)}
                writer.writerow(
                    {k: as_text(v) if isinstance(v, str) else v for k, v in line.items()}
                )
    return "\ufeff" + text.getvalue()


def _facts(cell: Cell | None) -> dict[str, object]:
    if cell is None:
        return {"outcome": layout.NOT_RUN}
    time, memory, setup = reading(cell, "time"), reading(cell, "memory"), cell.setup
    return {
        "outcome": cell.outcome,
        "detail": cell.detail,
        "matching": cell.matching,
        "attempts": cell.attempts,
        "seconds": time and time.median,
        "peak_bytes": memory and round(memory.median),
        "python": setup and setup.python,
        "build": setup and setup.build,
        "host": setup and setup.host,
        "date": cell.date,
    }


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading what follows as a formula."""
    return _FORMULA.sub("'", one_line(text))
