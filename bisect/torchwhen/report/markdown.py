"""A matrix as a page of GitHub's Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from torchwhen.model.results import CaseInfo, Finding, Matrix
from torchwhen.report import grid as layout
from torchwhen.report import measures, words
from torchwhen.report.comment import change_markdown, support_markdown
from torchwhen.report.escape import fenced, inline, link, table
from torchwhen.report.fitting import fitted
from torchwhen.report.grid import Grid
from torchwhen.report.headline import worst_first
from torchwhen.report.tables import MOST_SINGLE_ROWS, grid_markdown

# With two devices' tables, these add up to less than a job summary's limit.
_FINDINGS_BYTES, _KERNELS_BYTES, _LIST_BYTES = 300_000, 150_000, 40_000
_NEWS = {"break": "Break", "fix": "Fix", "release": "Release"}  # the most urgent first


def matrix_markdown(matrix: Matrix, *, plots: bool = True) -> str:
    """`plots` links to the files that `publish` writes beside the page."""
    grids = layout.grids(matrix)
    blocks = ["# PyTorch compatibility", inline(f"Run on {matrix.date}, on {matrix.host}.")]
    blocks += fitted(map(inline, matrix.notes), _LIST_BYTES, "note")
    blocks += _news(matrix)
    blocks += ["## Findings", *fitted(_cases(matrix), _FINDINGS_BYTES, "case")]
    for grid in grids:
        blocks += _grid(grid, matrix.releases)
    if kernels := measures.kernels(matrix, grids):
        blocks += ["## Time and memory", inline(measures.EXPLANATION)]
        blocks += fitted((_joined(_kernel(k, plots)) for k in kernels), _KERNELS_BYTES, "kernel")
    if matrix.support:
        blocks += ["## Support", *fitted(support_markdown(matrix.support), _LIST_BYTES, "note")]
    return _joined(blocks) + "\n"


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(block.strip("\n") for block in blocks if block)


def _list(items: Iterable[str], noun: str) -> str:
    return "\n".join(fitted((f"- {item}" for item in items), _LIST_BYTES, noun))


def _news(matrix: Matrix) -> Iterator[str]:
    if matrix.baseline is not None:
        yield f"## {inline(f'New since {matrix.baseline[:10]}')}"
        items = (
            f"**{title}:** {inline(news.text)}"
            for kind, title in _NEWS.items()
            for news in matrix.news
            if news.kind == kind
        )
        yield _list(items, "item") or "Nothing is new."


def _cases(matrix: Matrix) -> Iterator[str]:
    """In the declared order. Of many, only those with something to say, and the worst first."""
    cases, releases = {case.name: case for case in layout.cases(matrix)}, layout.columns(matrix)
    few = len(cases) <= MOST_SINGLE_ROWS
    found: dict[str, list[Finding]] = defaultdict(list)
    for finding in matrix.findings if few else worst_first(matrix):
        found[finding.case].append(finding)
    covered = {test for finding in matrix.findings for test in finding.tests}
    for name in cases if few else found:
        if name in found or name not in covered:
            yield _joined(_case(cases[name], found.get(name, ()), releases))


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
    label = words.about(finding)
    if len(finding.tests) > 1:
        label += f", this test and {len(finding.tests) - 1} more"
    yield f"**{inline(label)}:** {inline(words.summary(finding))}"
    points = [change_markdown(change, finding.metric) for change in finding.changes]
    if finding.failure:
        points.append(f"Failure: {inline(finding.failure)}")
    points += map(inline, finding.notes)
    if finding.not_run:
        points.append(f"Not run: {inline(layout.skipped(finding, releases))}.")
    yield _list(filter(None, points), "point")
    diffs = (fenced(change.diff, "diff") for change in finding.changes if change.diff)
    yield from fitted(diffs, _LIST_BYTES, "diff")


def _grid(grid: Grid, asked: Sequence[str]) -> Iterator[str]:
    yield f"## Releases on {grid.device}"
    reasons = [
        inline(f"Unavailable{f' for {_brief(a.where)}' if a.where else ''}: {a.reason}")
        for a in layout.absences(grid)
    ]
    if not grid.anything_ran and len(reasons) <= 1:
        yield " ".join(["Nothing ran.", *fitted(reasons, _LIST_BYTES, "reason")])
        return
    yield from grid_markdown(grid, asked) if grid.anything_ran else ["Nothing ran."]
    yield _list(reasons, "reason")


def _brief(where: str) -> str:
    """It may name hundreds of tests, and ends with the releases."""
    return where if len(where) <= 500 else f"{where[:300]} … {where[-150:]}"


def _kernel(kernel: measures.Kernel, plots: bool) -> Iterator[str]:
    yield f"### {inline(f'{kernel.case} on {kernel.device}')}"
    if plots:
        yield from (f"![{inline(kernel.title(m))}]({kernel.plot_path(m)})" for m in kernel.metrics)
    header, lines = kernel.table()
    yield "<details><summary>Time and peak memory by release</summary>"
    yield table(list(map(inline, header)), (list(map(inline, line)) for line in lines), "--:")
    yield "</details>"
