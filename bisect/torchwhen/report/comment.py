"""A verdict as a comment to paste into an issue."""

from collections.abc import Iterable, Iterator

from tabulate import tabulate

from torchwhen.common.text import excerpt
from torchwhen.model.metrics import MetricName
from torchwhen.model.results import Cell, Change, Comparison, Support, Verdict
from torchwhen.report import words
from torchwhen.report.cause_words import paragraphs
from torchwhen.report.escape import fenced, inline, link
from torchwhen.report.terminal import cell_columns, is_of_tests, shown_cells


def verdict_markdown(verdict: Verdict) -> str:
    return "\n\n".join(block.strip("\n") for block in _blocks(verdict))


def cells_markdown(cells: tuple[Cell, ...], metric: MetricName, *, of_tests: bool = False) -> str:
    rows = [
        [
            *map(inline, cell_columns(cell, metric, of_tests)),
            cell.setup.python if cell.setup else "",
        ]
        for cell in cells
    ]
    header = ["torch", "Outcome", "Detail", "Python"]
    return tabulate(
        rows, ["Test", *header] if of_tests else header, "github", disable_numparse=True
    )


def comparison_markdown(comparison: Comparison) -> str:
    diffs = (fenced(diff, "diff") for diff in comparison.diffs if diff)
    table = cells_markdown(comparison.cells, "outcome")
    return "\n\n".join([table, *diffs, *words.sameness(comparison)])


def change_markdown(change: Change, metric: MetricName) -> str:
    parts = [f"**{inline(words.headline(change, metric))}**", *map(inline, words.caveats(change))]
    if address := words.commits(change):
        parts.append(link("Upstream commits", address))
    return " ".join(parts)


def support_markdown(support: Iterable[Support]) -> list[str]:
    return [inline(line) for found in support for line in words.support(found)]


def _blocks(verdict: Verdict) -> Iterator[str]:
    yield f"**{inline(words.heading(verdict))}: {inline(words.summary(verdict))}**"
    if verdict.failure:
        yield f"The failure: {inline(verdict.failure)}"
    for change in verdict.changes:
        yield f"- {change_markdown(change, verdict.metric)}"
        if change.diff:
            yield fenced(change.diff, "diff")
        for text, code, language in (
            paragraphs(change.cause, verdict.metric) if change.cause else ()
        ):
            yield inline(text)
            if code:
                yield fenced(code, language)
    if verdict.about.reported:
        yield f"Reported, not measured: {inline(verdict.about.reported)}."
    if verdict.cells:
        yield cells_markdown(shown_cells(verdict), verdict.metric, of_tests=is_of_tests(verdict))
    yield from map(inline, words.small_print(verdict))
    # The user's own script may be private, and a reproducer says all that is needed.
    has_a_reproducer = any(change.cause and change.cause.reproducer for change in verdict.changes)
    evidence = (
        ("Script", "" if has_a_reproducer else excerpt(verdict.script, 500), "python"),
        ("Python stack", verdict.stack, ""),
        ("Native backtrace", verdict.backtrace, ""),
    )
    for title, text, language in evidence:
        if text:
            body = fenced(text, language).strip("\n")
            yield f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
    if verdict.modules:
        yield inline(
            f"It also needs these files, which are not shown: {', '.join(verdict.modules)}."
        )
    yield "To repeat it:"
    yield fenced(verdict.command, "sh")
    yield from map(inline, words.pin(verdict))
    yield from support_markdown(verdict.support)
