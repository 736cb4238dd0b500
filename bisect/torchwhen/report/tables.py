"""A device's grid as a Markdown table that stays narrow and short."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from torchwhen.common.text import ranges
from torchwhen.model.results import FAILURES
from torchwhen.report import grid as layout
from torchwhen.report.escape import inline, table
from torchwhen.report.fitting import fitted
from torchwhen.report.grid import Grid

# GitHub scrolls a wider table sideways, and the names of its rows go out of sight.
MOST_COLUMNS = 10
# In a longer table, rows with equal results share a line.
MOST_SINGLE_ROWS = 50
_TABLE_BYTES, _NAMES_BYTES = 110_000, 40_000


@dataclass(frozen=True)
class _Line:
    labels: list[str]
    states: tuple[str, ...]  # one for each release

    @property
    def name(self) -> str:
        more = len(self.labels) - 1
        return inline(self.labels[0]) + (f" **and {more} more**" if more else "")

    @property
    def fails(self) -> bool:
        return any(map(_is_failure, set(self.states)))


def grid_markdown(grid: Grid, asked: Collection[str]) -> Iterator[str]:
    """Only equal neighbours fold, and "not run" is a state like any other, so no range hides it."""
    lines = _lines(grid)
    columns = list(zip(*(line.states for line in lines), strict=True))
    folds = [list(run) for _, run in groupby(range(len(columns)), key=columns.__getitem__)]
    as_grid = len(folds) <= MOST_COLUMNS
    releases = grid.releases
    text = _by_release(lines, folds, releases) if as_grid else _by_state(lines, releases, asked)
    yield "\n".join(fitted(text.split("\n"), _TABLE_BYTES, "row"))
    meanings = [
        f"{_mark(name)}: {meaning}"
        for name, meaning in layout.legend(grid).items()
        if as_grid or name != layout.NOT_RUN
    ]
    if grid.has_flaky:
        meanings.append(f"k of n: {layout.FLAKY}")
    yield (
        "; ".join(meanings)
        + ("." if as_grid else ". A row did not run on a release that it omits.")
    )
    # "1.4.0 to 1.6.0" would otherwise vouch for a 1.5.0 that is no column at all.
    if not as_grid or any(len(fold) > 2 for fold in folds):
        yield f"A range covers only the releases in this list: {inline(', '.join(releases))}."
    if shared := [line for line in lines if line.fails and len(line.labels) > 1]:
        yield "<details><summary>The failing rows that share a line</summary>"
        names = (
            f"{'  ' * bool(n)}- {inline(label)}" for s in shared for n, label in enumerate(s.labels)
        )
        yield "\n".join(fitted(names, _NAMES_BYTES, "row"))
        yield "</details>"


def _lines(grid: Grid) -> list[_Line]:
    single = [_Line([row.label], tuple(map(layout.state, row.cells))) for row in grid.rows]
    if len(single) <= MOST_SINGLE_ROWS:
        return single
    equal: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for line in single:
        equal[line.states] += line.labels
    shared = (_Line(labels, states) for states, labels in equal.items())
    return sorted(shared, key=lambda line: not line.fails)


def _by_release(lines: list[_Line], folds: list[list[int]], releases: Sequence[str]) -> str:
    spans = (inline(ranges([releases[n] for n in fold], releases)) for fold in folds)
    rows = ([line.name, *(_mark(line.states[fold[0]]) for fold in folds)] for line in lines)
    return table(["case", *spans], rows, ":-:")


def _by_state(lines: list[_Line], releases: Sequence[str], asked: Collection[str]) -> str:
    """Each row folds by itself, so the table is as narrow at 56 releases as at 5."""
    # Not worth repeating in each row: what only another row's bisect ran, and what none can run.
    omitted = {(release, layout.NOT_RUN) for release in releases if release not in asked}
    for n, release in enumerate(releases):
        if all(line.states[n] == "unavailable" for line in lines):
            omitted.add((release, "unavailable"))
    rows = [[line.name, *_ranges(line.states, releases, omitted)] for line in lines]
    header = ["case", "fails on", "passes on", "not judged on"]
    width = len(header) if any(row[-1] for row in rows) else -1
    return table(header[:width], (row[:width] for row in rows))


def _ranges(
    states: Sequence[str], releases: Sequence[str], omitted: set[tuple[str, str]]
) -> list[str]:
    having: dict[str, list[str]] = defaultdict(list)
    for release, state in zip(releases, states, strict=True):
        if (release, state) not in omitted:
            having[state].append(release)
    spans = {state: inline(ranges(chosen, releases)) for state, chosen in having.items()}
    passes = spans.pop("pass", "")
    failed = [f"{_styled(s)}: {span}" for s, span in spans.items() if _is_failure(s)]
    others = [f"{_styled(s)}: {span}" for s, span in spans.items() if not _is_failure(s)]
    return ["; ".join(failed), passes, "; ".join(others)]


def _is_failure(state: str) -> bool:
    return state.partition(" ")[0] in FAILURES  # it may go on: "crash 2 of 5"


def _mark(state: str) -> str:
    return "·" if state == layout.NOT_RUN else _styled(state)


def _styled(state: str) -> str:
    """Failures stand out, and what did not run recedes."""
    if state in ("unavailable", layout.NOT_RUN):
        return f"*{state}*"
    return f"**{state}**" if _is_failure(state) else state
