"""A kernel's time and memory over releases: what its table and its plots show."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from torchwhen.common.report_files import PLOTS_FOLDER
from torchwhen.model.metrics import KERNEL_METRICS, METRICS, MetricName
from torchwhen.model.results import Cell, Change, Device, Finding, Matrix
from torchwhen.report import words
from torchwhen.report.grid import Grid, Row, cases, findings_by_case, ran, state

TITLES = {name: METRICS[name].title for name in KERNEL_METRICS}
EXPLANATION = (
    "Values are medians of a passing cell's samples, one sample a process. Where there are "
    "several, a bar runs from the lowest to the highest. Shaded bands are the findings' changes; "
    "their ratios come from runs of their own. A cross marks a release on which the case failed."
)


@dataclass(frozen=True)
class Reading:
    median: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Kernel:
    """A performance case on one device."""

    case: str
    device: Device
    releases: tuple[str, ...]  # those on which a variant ran
    rows: tuple[Row, ...]
    findings: tuple[Finding, ...]

    @property
    def metrics(self) -> list[MetricName]:
        """Those with something to plot."""
        return [m for m in TITLES if any(reading(c, m) for row in self.rows for c in row.cells)]

    def title(self, metric: MetricName) -> str:
        return f"{self.case} on {self.device}: {TITLES[metric]}"

    def changes(self, metric: MetricName) -> list[tuple[str | None, Change]]:
        """Each with its variant."""
        return [(f.variant, c) for f in self.findings if f.metric == metric for c in f.changes]

    def plot_path(self, metric: MetricName) -> str:
        """Relative to the report. The hash keeps apart names that differ in dropped characters."""
        slug = "_".join(re.findall("[a-z0-9]+", self.case.lower()))[:40] or "case"
        mark = hashlib.sha256(self.case.encode(errors="surrogatepass")).hexdigest()[:8]
        return f"{PLOTS_FOLDER}/{slug}-{mark}-{self.device}-{metric}.svg"

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and a line for each release, as plain text."""
        header = ["release"] + [
            f"{row.variant}: {title}" if row.variant else title
            for row in self.rows
            for title in TITLES.values()
        ]
        lines = [
            [release] + [entry(row.cells[n], metric) for row in self.rows for metric in TITLES]
            for n, release in enumerate(self.releases)
        ]
        return header, lines


def kernels(matrix: Matrix, grids: Sequence[Grid]) -> list[Kernel]:
    findings = findings_by_case(matrix)
    rows: dict[tuple[str, Device], list[Row]] = defaultdict(list)
    for grid in grids:
        for row in grid.rows:
            if any(map(ran, row.cells)):
                rows[row.case, grid.device].append(row)
    return [
        _kernel(case.name, grid, rows[case.name, grid.device], findings[case.name])
        for case in cases(matrix)
        for grid in grids
        if case.kernel and (case.name, grid.device) in rows
    ]


def reading(cell: Cell | None, metric: MetricName) -> Reading | None:
    # A fast wrong result is not a timing.
    if cell is None or cell.outcome != "pass":
        return None
    values = [v for s in cell.samples if (v := s.value(metric)) is not None and math.isfinite(v)]
    return Reading(median(values), min(values), max(values)) if values else None


def _kernel(case: str, grid: Grid, rows: Sequence[Row], found: Sequence[Finding]) -> Kernel:
    kept = [n for n in range(len(grid.releases)) if any(ran(row.cells[n]) for row in rows)]
    return Kernel(
        case,
        grid.device,
        tuple(grid.releases[n] for n in kept),
        tuple(Row(case, row.variant, tuple(row.cells[n] for n in kept)) for row in rows),
        tuple(finding for finding in found if finding.device == grid.device),
    )


def entry(cell: Cell | None, metric: MetricName) -> str:
    if measured := reading(cell, metric):
        return words.amount(measured.median, metric)
    return "not measured" if cell and cell.outcome == "pass" else state(cell)
