"""What a matrix has that an earlier run did not, and whether that should fail a job."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from packaging.version import Version

from torchwhen.common.files import typed_path
from torchwhen.common.report_files import data_file
from torchwhen.common.text import plural, ranges
from torchwhen.model.results import FAILURES, Cell, Device, Matrix, News
from torchwhen.progress import Progress
from torchwhen.report import words
from torchwhen.report.publish import load
from torchwhen.running.pytest_runs import holders

_Kind = Literal["break", "fix"]
_RowKey = tuple[str, str | None, Device]

_STEPS: dict[str, _Kind] = {"slower": "break", "grew": "break", "faster": "fix", "shrank": "fix"}


def read_baseline(path: Path | None, progress: Progress) -> Matrix | None:
    """A scheduled job's first run has none yet. One that cannot be read is an error."""
    if path is None:
        return None
    path = typed_path(str(path))
    if not data_file(path).exists():
        progress.say(f"There is no baseline at {path} yet, so nothing counts as new.")
        return None
    return load(path)


def with_news(matrix: Matrix, baseline: Matrix | None) -> Matrix:
    if baseline is None:
        return matrix
    known = {*baseline.releases, *(cell.release for cell in baseline.cells)}
    fresh = [release for release in matrix.releases if release not in known]
    before = _passes_by_holder(baseline, matrix) | _rows(baseline)
    news = [
        *(News(kind="release", text=f"torch {name} is new.", release=name) for name in fresh),
        *(
            item
            for key, cells in _rows(matrix).items()
            for item in _row_news(cells, before.get(key, {}), fresh)
        ),
        *_step_news(matrix, baseline, fresh),
    ]
    return matrix.having(baseline=baseline.date, news=tuple(news))


def reason_to_fail(matrix: Matrix, fail_on: str | None) -> str | None:
    """`new` minds the breaks among the news; `any` minds every failing cell as well."""
    breaks = [item.text for item in matrix.news if item.kind == "break"]
    if fail_on and breaks:
        return f"{plural(len(breaks), 'new break')}. The first: {breaks[0]}"
    failing = [cell for cell in matrix.cells if cell.outcome in FAILURES]
    if fail_on == "any" and failing:
        cell = failing[-1]
        where = f"{words.subject(cell)} on {cell.device} gives {cell.outcome} on {cell.release}"
        return f"{plural(len(failing), 'failing cell')}. The last: {where}."
    return None


def _rows(matrix: Matrix) -> dict[_RowKey, dict[str, Cell]]:
    """The cells that ran, by row and release."""
    rows: dict[_RowKey, dict[str, Cell]] = defaultdict(dict)
    for cell in matrix.cells:
        if cell.outcome != "unavailable":
            rows[cell.case, cell.variant, cell.device][cell.release] = cell
    return rows


def _passes_by_holder(baseline: Matrix, matrix: Matrix) -> dict[_RowKey, dict[str, Cell]]:
    """A project's file, or its whole command, gets a row only once it fails outside any test.

    Such a row is no new case: it passed wherever one of its tests did.
    """
    if not (baseline.support and matrix.support):
        return {}
    commands = tuple(f"{case.name} (" for case in matrix.cases)
    names = {cell.case for cell in matrix.cells}
    sessions = {name for name in names if f"{name} (".startswith(commands)}
    rows: dict[_RowKey, dict[str, Cell]] = defaultdict(dict)
    for (test, variant, device), cells in _rows(baseline).items():
        passes = {release: cell for release, cell in cells.items() if cell.outcome == "pass"}
        for name in names.intersection(holders(test)) | sessions:
            rows[name, variant, device] |= passes
    return rows


def _row_news(
    now: Mapping[str, Cell], before: Mapping[str, Cell], fresh: Sequence[str]
) -> Iterator[News]:
    """Neighbouring releases with the same news make one item."""
    latest = {**before, **now}
    order = sorted(latest, key=Version)

    def change(position: int) -> tuple[_Kind, str, str] | None:
        name = order[position]
        cell = latest[name]
        if name in before:
            kind = _kind(before[name], cell, same_release=True)
            return kind and (kind, cell.outcome, f"it was {before[name].outcome}")
        if not position or not (before or name in fresh):  # a new case's past is no news
            return None
        older = latest[order[position - 1]]
        newer = next((before[n] for n in order[position:] if n in before), None)
        if newer and newer.outcome == cell.outcome == latest[newer.release].outcome:
            return None  # the baseline had this change, only less exactly
        kind = _kind(older, cell, same_release=False)
        return kind and (kind, cell.outcome, f"{older.release} gives {older.outcome}")

    for found, positions in groupby(range(len(order)), change):
        if found:
            kind, outcome, was = found
            names = [order[position] for position in positions]
            cell = latest[names[0]]
            where = f"{words.subject(cell)} on {cell.device}"
            yield News(
                kind=kind,
                text=f"{where}: {outcome} on {ranges(names, names)}; {was}.",
                release=cell.release,
                case=cell.case,
                variant=cell.variant,
                device=cell.device,
            )


def _kind(old: Cell, new: Cell, *, same_release: bool) -> _Kind | None:
    if old.outcome == new.outcome:
        return None
    if new.outcome == "pass":
        # A failure that came and went is not fixed by fewer attempts than it took to see it.
        lucky = old.matching < old.attempts and new.attempts < old.attempts
        return "fix" if old.outcome in FAILURES and not lucky else None
    # On one release, a failure that shows differently from run to run is still the same one.
    another = new.outcome in FAILURES and not same_release
    return "break" if old.outcome == "pass" or another else None


def _step_news(matrix: Matrix, baseline: Matrix, fresh: Sequence[str]) -> Iterator[News]:
    """Only steps into new releases: which of the older ones a run finds varies with the noise."""
    newest = max(map(Version, baseline.releases), default=Version("0"))
    for finding in matrix.findings:
        for change in finding.changes:
            if change.kind in _STEPS and (change.after in fresh or Version(change.after) > newest):
                yield News(
                    kind=_STEPS[change.kind],
                    text=f"{words.heading(finding)}: {words.headline(change, finding.metric)}",
                    release=change.after,
                    case=finding.case,
                    variant=finding.variant,
                    device=finding.device,
                )
