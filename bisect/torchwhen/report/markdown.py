"""A matrix as a page of GitHub's Markdown."""

import math
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from torchwhen.report import grid as layout
from torchwhen.report import measures, words
from torchwhen.report.escape import fenced, inline, link
from torchwhen.report.grid import Grid
from torchwhen.results import CaseInfo, Cell, Change, Finding, Matrix, Metric

# GitHub scrolls a wider table sideways, and the names of its rows go out of sight.
MOST_COLUMNS = 10


def matrix_markdown(matrix: Matrix, *, plots: bool = True) -> str:
    """`plots` links to the files that `publish` writes beside the page."""
    grids = layout.grids(matrix)
    blocks = ["# PyTorch compatibility", inline(f"Run on {matrix.date}, on {matrix.host}.")]
    blocks += map(inline, matrix.notes)
    blocks.append("## Findings")
    for case in layout.cases(matrix):
        blocks += _case(case, layout.findings(matrix, case), layout.columns(matrix))
    for grid in grids:
        blocks += _grid(grid)
    if kernels := measures.kernels(matrix, grids):
        blocks += ["## Time and memory", inline(measures.EXPLANATION)]
        for kernel in kernels:
            blocks += _kernel(kernel, plots)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _case(case: CaseInfo, findings: Sequence[Finding], releases: Sequence[str]) -> Iterator[str]:
    yield f"### {inline(case.name)}"
    yield " · ".join(
        filter(None, [inline(case.title), case.link and link("Bug report", case.link)])
    )
    for finding in findings:
        yield from _finding(finding, releases)
    if not findings:
        yield "No findings."
    if case.reported:
        yield f"> *Reported, not measured:* {inline(case.reported)}"
    if case.variants:
        variants = (f"{name} ({use})" if use else name for name, use in case.variants.items())
        yield inline(f"Variants: {', '.join(variants)}.")


def _finding(finding: Finding, releases: Sequence[str]) -> Iterator[str]:
    about = [finding.variant, finding.device, finding.metric != "outcome" and finding.metric]
    yield f"**{inline(', '.join(part for part in about if part))}:** {inline(finding.summary)}"
    points = [_change(change, finding.metric) for change in finding.changes]
    if finding.failure:
        points.append(f"Failure: {inline(finding.failure)}")
    points += map(inline, finding.notes)
    if finding.not_run:
        points.append(f"Not run: {inline(layout.skipped(finding, releases))}.")
    yield "\n".join(f"- {point}" for point in points if point)
    yield from (fenced(change.diff, "diff") for change in finding.changes if change.diff)


def _change(change: Change, metric: Metric) -> str:
    parts = [f"**{inline(words.headline(change, metric))}**", *map(inline, words.caveats(change))]
    if change.compare:
        parts.append(link("Upstream commits", change.compare))
    return " ".join(parts)


def _grid(grid: Grid) -> Iterator[str]:
    yield f"## Releases on {grid.device}"
    reasons = [
        inline(f"Unavailable{f' for {a.where}' if a.where else ''}: {a.reason}")
        for a in layout.absences(grid)
    ]
    if not grid.anything_ran and len(reasons) <= 1:
        yield " ".join(["Nothing ran.", *reasons])
        return
    yield from _tables(grid) if grid.anything_ran else ["Nothing ran."]
    yield "\n".join(f"- {reason}" for reason in reasons)


def _tables(grid: Grid) -> Iterator[str]:
    folds = layout.folds(grid)
    width = math.ceil(len(folds) / math.ceil(len(folds) / MOST_COLUMNS))
    for start in range(0, len(folds), width):
        band = folds[start : start + width]
        yield _table(
            ["case", *(_span(fold, grid.releases) for fold in band)],
            [[inline(row.label), *(_mark(row.cells[f[0]]) for f in band)] for row in grid.rows],
            "center",
        )
    meanings = [f"{_styled(name, name)}: {text}" for name, text in layout.legend(grid).items()]
    if grid.has_flaky:
        meanings.append(f"k of n: {layout.FLAKY}")
    yield "; ".join(meanings) + "."
    # "1.4.0 to 1.6.0" would otherwise vouch for a 1.5.0 that is no column at all.
    if any(len(fold) > 2 for fold in folds):
        listed = inline(", ".join(grid.releases))
        yield f"A range covers only the releases in this list: {listed}."


def _span(fold: Sequence[int], releases: Sequence[str]) -> str:
    return inline(words.ranges([releases[column] for column in fold], releases))


def _mark(cell: Cell | None) -> str:
    return _styled(layout.state(cell), cell.outcome if cell else layout.NOT_RUN)


def _styled(text: str, outcome: str) -> str:
    """Failures stand out, and what did not run recedes."""
    if outcome == layout.NOT_RUN:
        return "·"
    if outcome == "unavailable":
        return f"*{text}*"
    return text if outcome in ("pass", "unsupported") else f"**{text}**"


def _kernel(kernel: measures.Kernel, plots: bool) -> Iterator[str]:
    yield f"### {inline(f'{kernel.case} on {kernel.device}')}"
    if plots:
        yield from (f"![{inline(kernel.title(m))}]({kernel.plot_path(m)})" for m in kernel.metrics)
    header, lines = kernel.table()
    yield "<details><summary>Time and peak memory by release</summary>"
    yield _table(list(map(inline, header)), [list(map(inline, line)) for line in lines], "right")
    yield "</details>"


def _table(header: list[str], lines: list[list[str]], align: str) -> str:
    alignments = ["left"] + [align] * (len(header) - 1)
    # Parsed as a number, a case named 1.10 would become 1.1.
    return tabulate(lines, header, tablefmt="pipe", disable_numparse=True, colalign=alignments)
