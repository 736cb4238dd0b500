"""A matrix in a few lines of Markdown, for a README."""

from collections.abc import Iterator

from torchwhen.common.text import plural, ranges
from torchwhen.model.results import FAILURES, Finding, Matrix
from torchwhen.report import grid as layout
from torchwhen.report import words
from torchwhen.report.comment import support_markdown
from torchwhen.report.escape import inline, is_web_address, link, table

MOST_ROWS = 15


def headline_markdown(matrix: Matrix) -> str:
    return "\n\n".join(_blocks(matrix))


def worst_first(matrix: Matrix) -> list[Finding]:
    """Findings with changes, then those of rows that do not pass, then the rest."""
    troubled = {
        (cell.case, cell.variant, cell.device) for cell in matrix.cells if cell.outcome in FAILURES
    }
    return sorted(
        matrix.findings,
        key=lambda f: (not f.changes, (f.case, f.variant, f.device) not in troubled),
    )


def _blocks(matrix: Matrix) -> Iterator[str]:
    ran = [cell for cell in matrix.cells if layout.ran(cell)]
    devices = {cell.device for cell in ran}
    links = {case.name: case.link for case in matrix.cases if is_web_address(case.link)}
    findings = [
        finding
        for finding in worst_first(matrix)
        if finding.device in devices and (finding.is_of_outcomes or finding.changes)
    ]
    if findings:
        rows = [_row(finding, links.get(finding.case)) for finding in findings[:MOST_ROWS]]
        yield table(["Case", "Result"], rows)
    sentences = []
    if (more := len(findings) - MOST_ROWS) > 0:
        sentences.append(f"The full report has {plural(more, 'more finding')}.")
    if releases := layout.in_version_order(cell.release for cell in ran):
        span = " to ".join(dict.fromkeys([releases[0], releases[-1]]))
        count = plural(len(releases), "release")
        sentences.append(f"Measured by torchwhen on {matrix.date[:10]}, on {count}: torch {span}.")
    if missing := set(matrix.releases) - {cell.release for cell in matrix.cells}:
        sentences.append(f"Not run: {ranges(list(missing), layout.columns(matrix))}.")
    sentences += [f"Nothing ran on {device}." for device in matrix.devices if device not in devices]
    yield inline(" ".join(sentences))
    yield from support_markdown(matrix.support)


def _row(finding: Finding, address: str | None) -> list[str]:
    name = words.heading(finding)
    changes = (
        words.headline(change.having(confidence=None), finding.metric)
        + (" Another cause is not ruled out." if change.rivals else "")
        for change in finding.changes
    )
    result = [f"**{inline(text)}**" for text in changes]
    if finding.is_of_outcomes or finding.status != "found":  # a step's would only count them
        result.insert(0, inline(words.summary(finding)))
    return [link(name, address) if address else inline(name), " ".join(result)]
