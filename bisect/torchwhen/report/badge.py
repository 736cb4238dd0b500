"""A badge: on how many releases everything passes, or which ones a project supports."""

from html import escape

from torchwhen.common.text import plural
from torchwhen.model.results import FAILURES, Matrix
from torchwhen.report import grid as layout
from torchwhen.report.escape import one_line

# Each has a contrast of at least 4.5 with white text.
GREEN, AMBER, RED, GREY = "#1a7f37", "#9a6700", "#cf222e", "#57606a"
_LABEL = "torch"
_PIXELS_A_LETTER, _MARGIN = 6.2, 6


def badge_svg(matrix: Matrix) -> str:
    message, colour = _message(matrix)
    left, right = _width(_LABEL), _width(message)
    title = escape(f"{_LABEL}: {message}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img"'
        f' aria-label="{title}" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f"<title>{title}</title>"
        f"{_half(_LABEL, 0, '#32383f')}{_half(message, left, colour)}</svg>\n"
    )


def _message(matrix: Matrix) -> tuple[str, str]:
    """The colour is red if the newest release fails, and green only if every release passes."""
    seen = _outcomes(matrix)
    if not seen:
        return "nothing ran", GREY
    passing = seen.count({"pass"})
    colour = GREEN if passing == len(seen) else RED if seen[-1] & set(FAILURES) else AMBER
    devices = {cell.device for cell in matrix.cells if layout.ran(cell)}
    supported = {found.supported for found in matrix.support if found.device in devices}
    if len(supported) == 1 and (specifier := supported.pop()):
        return one_line(specifier), colour
    return f"passes on {passing} of {plural(len(seen), 'release')}", colour


def _outcomes(matrix: Matrix) -> list[set[str]]:
    """For each release that was asked for. Rows and releases that cannot run here do not count."""
    judged = {(finding.case, finding.variant) for finding in matrix.findings}
    seen: dict[str, set[str]] = {name: set() for name in layout.in_version_order(matrix.releases)}
    for grid in layout.grids(matrix):
        for row in (row for row in grid.rows if any(map(layout.ran, row.cells))):
            # It runs only where its case fails, so its gaps are no gaps in what is known.
            control = row.variant is not None and (row.case, row.variant) not in judged
            for release, cell in zip(grid.releases, row.cells, strict=True):
                if release in seen and (not cell.was_skipped if cell else not control):
                    seen[release].add(cell.outcome if cell else layout.NOT_RUN)
    return [outcomes for outcomes in seen.values() if outcomes - {"unavailable"}]


def _width(text: str) -> int:
    return round(len(text) * _PIXELS_A_LETTER) + 2 * _MARGIN


def _half(text: str, x: int, colour: str) -> str:
    width = _width(text)
    # textLength fits the text to its box in whichever font the reader has.
    return (
        f'<rect x="{x}" width="{width}" height="20" fill="{colour}"/>'
        f'<text x="{x + _MARGIN}" y="14" fill="#fff" textLength="{width - 2 * _MARGIN}"'
        f' lengthAdjust="spacingAndGlyphs">{escape(text)}</text>'
    )
