"""Results as plain text."""

import textwrap
from collections.abc import Iterator, Sequence
from statistics import median

from torchwhen.common.text import LONG_MESSAGE, excerpt, plural, printable
from torchwhen.model.metrics import KERNEL_METRICS, METRICS, MetricName
from torchwhen.model.results import Cell, Change, Comparison, Finding, Matrix, Verdict
from torchwhen.report import words
from torchwhen.report.cause_words import paragraphs

_STACK_LINES = 24


def verdict_text(verdict: Verdict) -> str:
    of_tests = is_of_tests(verdict)
    sections = [
        _finding_lines(verdict),
        [f"Reported, not measured: {verdict.about.reported}."] if verdict.about.reported else [],
        columns([cell_columns(c, verdict.metric, of_tests) for c in shown_cells(verdict)], "  "),
        list(words.small_print(verdict)),
        *(_indented(text) for text in (verdict.stack, verdict.backtrace) if text),
        *(_cause_lines(change, verdict.metric) for change in verdict.changes),
        [f"Repeat with: {verdict.command}", *words.offer(verdict)],
        words.pin(verdict),
        *map(words.support, verdict.support),
    ]
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def matrix_text(matrix: Matrix) -> str:
    lines = [line for finding in matrix.findings for line in _finding_lines(finding, links=False)]
    ran = sum(cell.outcome != "unavailable" for cell in matrix.cells)
    support = (line for each in matrix.support for line in words.support(each))
    total = f"{plural(ran, 'cell')} ran; {len(matrix.cells) - ran} unavailable."
    return printable("\n".join([*lines, "", *_news_lines(matrix), *matrix.notes, total, *support]))


def _news_lines(matrix: Matrix) -> list[str]:
    if matrix.baseline is None:
        return []
    since = f"since the run of {matrix.baseline[:10]}"
    heading = f"New {since}:" if matrix.news else f"Nothing is new {since}."
    return [heading, *(f"  {item.kind}: {item.text}" for item in matrix.news), ""]


def cell_text(cell: Cell) -> str:
    _, _, *rest = cell_columns(cell, "outcome")
    detail = "".join(f": {text}" for text in rest if text)
    return printable(
        f"{words.subject(cell)} on {cell.release} ({cell.device}): {cell.outcome}{detail}"
    )


def comparison_text(comparison: Comparison) -> str:
    cells = "\n".join(map(cell_text, comparison.cells))
    return printable(
        "\n\n".join([*filter(None, comparison.diffs), cells, *words.sameness(comparison)])
    )


def is_of_tests(verdict: Verdict) -> bool:
    return any(cell.case != verdict.case for cell in verdict.cells)


def shown_cells(verdict: Verdict) -> tuple[Cell, ...]:
    """Of the tests that change together, the first stands for all. A long detail is told once."""
    shown = {test for change in verdict.changes for test in change.tests[:1]}
    shown = shown or {cell.case for cell in verdict.cells[:1]}
    cells, first_seen = [], {verdict.failure: "the failure above"}
    for cell in (cell for cell in verdict.cells if cell.case in shown):
        said, here = f"{cell.outcome}: {cell.detail}", f"as on {cell.release}"
        is_long = len(cell.detail.partition(": ")[2]) > LONG_MESSAGE
        if is_long and first_seen.setdefault(said, here) != here:
            cell = cell.having(detail=first_seen[said])
        cells.append(cell)
    return tuple(cells)


def cell_columns(cell: Cell, metric: MetricName, named: bool = False) -> list[str]:
    is_usual = METRICS[metric].of_every_kernel or METRICS[metric].follows != "number"
    metrics = KERNEL_METRICS if is_usual else [metric]
    values = {m: [v for s in cell.samples if (v := s.value(m)) is not None] for m in metrics}
    levels = ", ".join(words.amount(median(seen), m) for m, seen in values.items() if seen)
    texts = [cell.release, words.tally(cell), cell.detail or levels]
    return [cell.case, *texts] if named else texts


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths, strict=True)) for row in rows)
    return [indent + line.rstrip() for line in padded]


def _finding_lines(finding: Finding, *, links: bool = True) -> list[str]:
    heading = f"{words.heading(finding)}: {words.summary(finding)}"
    return [heading, *(f"  {line}" for line in _details(finding, links))]


def _details(finding: Finding, links: bool) -> Iterator[str]:
    if finding.failure:
        yield f"The failure: {finding.failure}"
    for change in finding.changes:
        yield words.headline(change, finding.metric)
        extras = [*words.caveats(change), *change.diff.splitlines()]
        if links and (link := words.commits(change)):
            extras.append(link)
        yield from (f"  {line}" for line in extras)


def _cause_lines(change: Change, metric: MetricName) -> list[str]:
    if not change.cause:
        return []
    lines = [f"The cause, between {change.before} and {change.after}:"]
    for text, code, _ in paragraphs(change.cause, metric):
        lines += [f"  {text}", *textwrap.indent(excerpt(code, 40), " " * 6).splitlines()]
    return lines


def _indented(text: str) -> list[str]:
    lines = text.splitlines()
    if len(lines) > _STACK_LINES + 2:
        lines[_STACK_LINES // 2 : -_STACK_LINES // 2] = ["  ..."]
    return textwrap.indent("\n".join(lines), "  ").splitlines()
