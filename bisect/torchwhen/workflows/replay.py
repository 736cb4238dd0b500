"""A row's search, made again from the attempts that shards recorded. Nothing runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise, takewhile
from pathlib import Path
from typing import Any, cast

from packaging.version import Version

from torchwhen.analysis.findings import Found, make_finding
from torchwhen.analysis.measuring import join_steps
from torchwhen.analysis.row import Row, trade_name
from torchwhen.analysis.suite_searches import search_grid
from torchwhen.cases.making import make_case
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.recipe import Recipe
from torchwhen.envs.resolve import Pin
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.needs import Needs
from torchwhen.model.release import Build, Release
from torchwhen.model.results import Finding, ShardRow
from torchwhen.releases.commits import Commits
from torchwhen.search.history import Answer
from torchwhen.search.rows import search_row
from torchwhen.search.signatures import alike
from torchwhen.workflows.lab import Lab
from torchwhen.workflows.shards import ATTEMPTS

_NOT_RECORDED = Attempt("unavailable", "no shard ran it")

# Each shard's record of one row, by the shard's index.
Records = Mapping[int, ShardRow]


def replay_row(
    records: Records, owners: Mapping[str, int], *, bisect: bool, threshold: float | None
) -> Found:
    """`owners` has each release that the matrix asked for, and the index of its shard."""
    first = next(iter(records.values()))
    owner, owned = 0, {}
    for name in first.releases:  # one between two others goes with the older
        owned[name] = owner = owners.get(name, owner)
    present = {name for name in owned if owned[name] in records}
    if not present:
        return Found([], [])
    recorded = _Recorded(records, {name: owned[name] for name in present})
    if first.is_command:
        whole = _ReplayedRow(recorded, present, owners)
        return search_grid(whole, first.bisect_command, owners, bisect=bisect)
    runs = groupby(first.releases, present.__contains__)
    spans = [list(names) for is_present, names in runs if is_present]
    # No search reaches what a shard ran on its way to a missing one, yet a failure may be there.
    beyond = (takewhile(lambda name: name not in owners, reversed(span)) for span in spans)
    asked = {*owners, *chain.from_iterable(beyond)}
    parts = [_ReplayedRow(recorded, span, asked) for span in spans]
    row = parts[0] if len(parts) == 1 else _ReplayedRow(recorded, present, asked)
    answers = _across_gaps(row, parts) if bisect and len(parts) > 1 else row.search(bisect=bisect)
    findings = [make_finding(row, each, "outcome", first.bisect_command) for each in answers]
    for name, seen in zip(first.releases, row.history.attempts, strict=True):
        if name in present:
            seen += _read(records[owned[name]].rounds.get(name, ()))
    not_run = tuple(
        n for n, seen in zip(first.releases, row.history.attempts, strict=True) if not seen
    )
    findings += [
        finding.model_copy(update={"not_run": not_run})
        for finding in _steps(records, present, threshold)
    ]
    controls = [
        cell
        for number in range(len(first.controls))
        for index, record in records.items()
        for cell in record.controls[number]
        if owned[cell.release] == index
    ]
    return Found(findings, [*row.cells(), *controls])


def _across_gaps(row: _ReplayedRow, parts: Sequence[_ReplayedRow]) -> list[Answer]:
    """Where shards are missing, each stretch is searched alone, so that no boundary spans one."""
    answers, names = [], row.history.names
    whole = row.search(bisect=False)
    for part in parts:
        found = part.search(bisect=True)
        answers += [each for each in found if each.followed and each.status != "no-change"]
        for position in part.tried:
            row.history.attempts[position] = part.history.attempts[position]
    ran = [[p for p in part.tried if row.typical(p).ran] for part in parts]
    for older, newer in pairwise(filter(None, ran)):
        a, b = row.typical(older[-1]), row.typical(newer[0])
        if not alike(a, b):
            sides = f"{names[older[-1]]} ({a.outcome}) and {names[newer[0]]} ({b.outcome})"
            summary = f"The outcome changes somewhere between {sides}, where a shard is missing."
            answers.append(Answer("inconclusive", summary))
    return answers or whole


def _steps(records: Records, present: Collection[str], threshold: float | None) -> list[Finding]:
    by_metric: dict[str, list[tuple[Finding, Sequence[str]]]] = defaultdict(list)
    for record in records.values():
        seen = {
            name: _read((*record.attempts.get(name, ()), *record.rounds.get(name, ())))
            for name in record.releases
        }
        measured = [n for n in seen if any(a.outcome == "pass" and a.sample for a in seen[n])]
        for finding in record.steps:
            # A step onto a missing shard's first release has no cell to show for it.
            shown = tuple(change for change in finding.changes if change.after in present)
            if shown != finding.changes:
                doubt = "It moves where a shard is missing."
                finding = finding.model_copy(
                    update={"changes": shown, "status": "inconclusive", "summary": doubt}
                )
            by_metric[finding.metric].append((finding, measured))
    return [join_steps(parts, threshold) for parts in by_metric.values()]


class _Recorded:
    """Stands in for the lab, and for its executor, in what a row and its findings ask of them."""

    def __init__(self, records: Records, owned: Mapping[str, int]) -> None:
        self.executor = self
        self.records = list(records.values())
        self.commands = {k: v for record in self.records for k, v in record.run_commands.items()}
        first = self.records[0]
        case = replace(make_case("pass", first.case, first.case, None), variant=first.variant)
        self.job = Job(case, first.device, "outcome", Needs(), {}, None, 0, 0)
        self.commits = Commits("", cache_root() / "commits", offline=True)
        trades = (trade for record in self.records for trade in record.trades.items())
        self.series = {name: _read(seen) for name, seen in sorted(trades, key=lambda t: len(t[1]))}
        for name, owner in owned.items():
            # A release's times are its own shard's alone.
            others = (r.attempts.get(name, ()) for i, r in records.items() if i != owner)
            seen = _read(records[owner].attempts.get(name, ()))
            seen += [replace(a, sample=None) for attempts in others for a in _read(attempts)]
            self.series[name] = sorted(seen, key=lambda attempt: not attempt.ran)

    def expect(self, wishes: object) -> None:
        """Nothing runs."""

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        seen = self.series.get(str(release) if job is self.job else trade_name(job, release), [])
        return seen[number] if number < len(seen) else _NOT_RECORDED

    def recipe(self, job: Job, release: Release) -> Recipe:
        if not (setup := self.attempt(job, release).setup):
            raise Unavailable(_NOT_RECORDED.detail)
        return Recipe(
            Build(setup.source, setup.wheel, "", None, setup.cuda_variant),
            Interpreter(Path(), setup.python),
            tuple(Pin(name, version, "", False) for name, version in setup.dependencies.items()),
        )


class _ReplayedRow(Row):
    """Starts as a matrix's row does, with one attempt on each release that was asked for."""

    def __init__(self, recorded: _Recorded, span: Collection[str], asked: Collection[str]) -> None:
        names = recorded.records[0].releases
        super().__init__(
            cast(Lab, recorded), recorded.job, [Release(Version(name), ()) for name in names]
        )
        self._recorded = recorded
        for position, name in enumerate(names):
            seen = recorded.series[name] if name in span else []
            if any(each.ran and not alike(each, seen[0]) for each in seen):
                self.history.attempts[position] += seen  # a rare failure must not be left unread
            elif seen and name in asked:
                self.history.first(position)

    @property
    def newest(self) -> Version:
        return max(Version(record.newest) for record in self._recorded.records)

    @property
    def tried(self) -> list[int]:
        return [position for position, seen in enumerate(self.history.attempts) if seen]

    def run_command(self, release: str) -> str:
        return self._recorded.commands[release]

    def search(self, *, bisect: bool) -> list[Answer]:
        answers = search_row(self.history, bisect=bisect)
        for seen in self.history.attempts:
            seen[:] = [attempt for attempt in seen if attempt is not _NOT_RECORDED]
        return answers


def _read(attempts: Iterable[dict[str, Any]]) -> list[Attempt]:
    return ATTEMPTS.validate_python(attempts)
