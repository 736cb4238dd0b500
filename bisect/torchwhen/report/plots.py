"""A kernel's time or memory over releases, as SVG."""

import io
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from torchwhen.model.metrics import MetricName
from torchwhen.model.results import Change
from torchwhen.report import words
from torchwhen.report.escape import one_line
from torchwhen.report.grid import Row, failed, in_version_order, ran
from torchwhen.report.measures import Kernel, entry, reading

# templates/matrix.css finds these three by value, to recolour them in the dark.
PAPER, INK, RULE = "#ffffff", "#1f2328", "#d1d9e0"
# These show on white and on black. Markers and dashes tell the lines apart without colour.
_COLOURS = ("#2f81d6", "#d9661f", "#1a9c74", "#b866b0", "#8c8c8c")
_FAILURE = "#e5484d"
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", ":")
_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": RULE,
    "axes.facecolor": "none",
    "figure.facecolor": PAPER,
    "grid.color": RULE,
    "ytick.color": INK,
    "svg.fonttype": "none",
}
# Sizes are in inches, and set by hand: matplotlib's layout engines draw everything twice.
_WIDTH, _LEFT, _RIGHT, _PLOT_HEIGHT, _LINE, _LETTER = 9.5, 0.75, 0.3, 2.2, 0.19, 0.075
_LEGEND_COLUMNS = 4


def plot_svg(kernel: Kernel, metric: MetricName) -> str:
    # A user's matplotlibrc must not change the report, and a fixed salt makes the ids repeat.
    style: Any = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    style |= {**_STYLE, "svg.hashsalt": kernel.plot_path(metric)}
    ends = [end for _, change in kernel.changes(metric) for end in (change.before, change.after)]
    releases = in_version_order([*kernel.releases, *ends])
    out = io.StringIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        # Text stays text in the SVG, so it is the reader's fonts that need the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        _figure(kernel, metric, releases).savefig(out, format="svg", metadata=metadata)
    return _embeddable(out.getvalue()).replace("</svg>", f"{_tips(kernel, metric, releases)}</svg>")


def _tips(kernel: Kernel, metric: MetricName, releases: Sequence[str]) -> str:
    """An unseen strip over each release, which shows its values under the pointer."""
    points = 72 * (_WIDTH - _LEFT - _RIGHT) / len(releases)
    strips = []
    for n, release in enumerate(kernel.releases):
        values = (
            f"{_label(row.variant, 24)}: {text}" if row.variant else text
            for row in kernel.rows
            for text in [entry(row.cells[n], metric)]
        )
        tip = escape("\n".join([_label(release, 80), *values]))
        place = f'x="{72 * _LEFT + releases.index(release) * points:.1f}" width="{points:.1f}"'
        strips.append(f'<rect {place} height="100%" fill-opacity="0"><title>{tip}</title></rect>')
    return f'<g class="tips">{"".join(strips)}</g>\n'


def _figure(kernel: Kernel, metric: MetricName, releases: Sequence[str]) -> Figure:
    changes = kernel.changes(metric)
    rows = [row for row in kernel.rows if any(reading(cell, metric) for cell in row.cells)]

    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    lines = [_series(axes, row, releases, metric, kernel.rows.index(row)) for row in rows]
    colours = {row.variant: line.get_color() for row, line in zip(rows, lines, strict=True)}
    _failures(axes, kernel, releases)
    above = _steps(axes, changes, colours, releases)
    _value_axis(axes, rows, metric)
    below = _release_axis(axes, releases)
    if any(row.variant for row in rows):
        below += _legend(figure, lines, [row.variant or "default" for row in rows])

    height = below + _PLOT_HEIGHT + above + 2 * _LINE
    figure.set_size_inches(_WIDTH, height)
    across = (_WIDTH - _LEFT - _RIGHT) / _WIDTH
    axes.set_position((_LEFT / _WIDTH, below / height, across, _PLOT_HEIGHT / height))
    title = _label(kernel.title(metric), 80) + (", log scale" if axes.get_yscale() == "log" else "")
    figure.text(0.01, 1 - 1.2 * _LINE / height, title, size=10, weight="bold")
    return figure


def _series(
    axes: Axes, row: Row, releases: Sequence[str], metric: MetricName, number: int
) -> Line2D:
    """The line passes over releases that did not run, and breaks at those that failed."""
    points = [(releases.index(c.release), reading(c, metric)) for c in row.cells if c and ran(c)]
    colour = _COLOURS[number % len(_COLOURS)]
    if bars := [(x, r.lowest, r.highest) for x, r in points if r and r.lowest < r.highest]:
        xs, lows, highs = zip(*bars, strict=True)
        axes.vlines(xs, lows, highs, color=colour, linewidth=2.5, alpha=0.5, gid="intervals")
    return axes.plot(
        [x for x, _ in points],
        [r.median if r else math.nan for _, r in points],
        color=colour,
        marker=_MARKERS[number % len(_MARKERS)],
        markersize=3.5,
        linestyle=_DASHES[number % len(_DASHES)],
        linewidth=1.2,
        clip_on=False,
        gid="medians",
    )[0]


def _failures(axes: Axes, kernel: Kernel, releases: Sequence[str]) -> None:
    """A cross on the axis says why a line has a gap."""
    failing = {cell.release for row in kernel.rows for cell in row.cells if cell and failed(cell)}
    if xs := [x for x, release in enumerate(releases) if release in failing]:
        place = axes.get_xaxis_transform()
        axes.plot(xs, [0.03] * len(xs), "x", color=_FAILURE, ms=5, transform=place, gid="failures")


def _steps(
    axes: Axes,
    changes: Sequence[tuple[str | None, Change]],
    colours: Mapping[str | None, Any],
    releases: Sequence[str],
) -> float:
    """Shade each change and name it above the plot. Returns the height that the names take."""
    inches = (_WIDTH - _LEFT - _RIGHT) / len(releases)
    taken: list[float] = []  # how far right each line of names reaches
    for variant, change in sorted(changes, key=lambda pair: releases.index(pair[1].after)):
        colour = colours.get(variant, INK)
        left, right = releases.index(change.before), releases.index(change.after)
        axes.axvspan(left, right, color=colour, alpha=0.16, linewidth=0, gid="step")
        name = f"{change.kind} {change.step.ratio:.3g}x" if change.step else change.kind
        name = f"{_label(variant, 24)}: {name}" if variant else name
        half = (len(name) + 1) * _LETTER / inches / 2
        middle = min(max((left + right) / 2, half - 0.5), len(releases) - 0.5 - half)
        level = next((n for n, end in enumerate(taken) if end < middle - half), len(taken))
        taken[level : level + 1] = [middle + half]
        y = 1 + (level + 0.3) * _LINE / _PLOT_HEIGHT
        axes.text(middle, y, name, color=colour, ha="center", transform=axes.get_xaxis_transform())
    return len(taken) * _LINE


def _value_axis(axes: Axes, rows: Sequence[Row], metric: MetricName) -> None:
    readings = [r for row in rows for cell in row.cells if (r := reading(cell, metric))]
    lowest, highest = min(r.lowest for r in readings), max(r.highest for r in readings)
    if lowest > 0 and highest > 20 * lowest:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if highest > 1e3 * lowest else (1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        # From zero, so that noise does not look like a step.
        axes.set_ylim(min(0, lowest), highest * 1.08 if highest > 0 else 5)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: words.amount(value, metric) if value else "0")
    )
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _release_axis(axes: Axes, releases: Sequence[str]) -> float:
    """Returns the height of its labels, which are bare text: 56 ticks cost more than the plot."""
    axes.set_xlim(-0.5, len(releases) - 0.5)
    axes.xaxis.set_visible(False)
    labels = [_label(release, 24) for release in releases]
    place = axes.get_xaxis_transform()
    for x, label in enumerate(labels):
        axes.text(x, -0.03, label, size=8, rotation=90, ha="center", va="top", transform=place)
    return max(map(len, labels)) * _LETTER + 0.15


def _legend(figure: Figure, lines: Sequence[Line2D], names: Sequence[str]) -> float:
    """Returns its height."""
    legend = figure.legend(
        lines, ["-"] * len(lines), loc="lower left", ncols=_LEGEND_COLUMNS, frameon=False
    )
    # Named afterwards, because matplotlib 3.9 drops a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(_label(name, 24))
    return math.ceil(len(lines) / _LEGEND_COLUMNS) * _LINE + 0.1


def _label(text: str, longest: int) -> str:
    shown = re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))  # XML cannot hold these two
    return shown if len(shown) <= longest else f"{shown[: longest - 1]}…"


def _embeddable(svg: str) -> str:
    """Without the prolog, the page-wide style rule, and group ids that other plots repeat."""
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<style.*?</style>", "", svg, count=1)
    svg = re.sub(r'<g id="(failures|intervals|medians|step)"', r'<g class="\1"', svg)
    return re.sub(r'<g id="[^"]*"', "<g", svg)
