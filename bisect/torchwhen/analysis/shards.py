"""One part of a matrix: which releases it has, and what it records for the merge."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version

from torchwhen.analysis.row import Row, abridged
from torchwhen.analysis.suite_searches import search_grid
from torchwhen.analysis.sweep import Sweep, kernel_steps, outcomes
from torchwhen.attempts.recorded import ATTEMPTS
from torchwhen.cases.commands import command_for
from torchwhen.common.errors import BadInput
from torchwhen.common.files import digest
from torchwhen.model.attempt import Attempt
from torchwhen.model.config import Config
from torchwhen.model.options import Options
from torchwhen.model.results import Shard, ShardRow
from torchwhen.search.rows import run_open_ends


@dataclass(frozen=True)
class Part:
    index: int  # from 1
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def parse_shard(text: str) -> Part:
    numbers = re.fullmatch(r"\s*(\d{1,3})\s*/\s*(\d{1,3})\s*", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise BadInput(f"--shard takes I/N with I from 1 to N (at most 999), not {text!r}.")
    return Part(int(numbers[1]), int(numbers[2]))


def shard_releases[T](releases: Sequence[T], part: Part) -> Sequence[T]:
    """A block of neighbours. With more shards than releases, some blocks are empty."""
    total = len(releases)
    return releases[total * (part.index - 1) // part.count : total * part.index // part.count]


def run_shard(whole: Sweep, part: Part, options: Options, config: Config, *, bisect: bool) -> Shard:
    own = shard_releases(whole.versions, part)
    versions = _with_the_next(whole, own) if own and bisect else own

    def cut(row: Row) -> Row:
        kept = [r for r in row.releases if own and versions[0] <= r.version <= versions[-1]]
        return replace(row, releases=kept)

    def search(row: Row) -> ShardRow:
        if own and row.job.case.command:
            search_grid(row, list(map(str, versions)), bisect=bisect)
        elif own and bisect:
            first, last = whole.versions[0], whole.versions[-1]
            run_open_ends(row.history, older=own[0] > first, newer=own[-1] < last)
            outcomes(row, bisect=True)  # for its attempts, from which the merge concludes
        return _record(row, wholes[row], rows[row], bisect=bisect)

    wholes = {cut(row): row for row in whole.rows}
    rows = {row: list(map(cut, whole.rows[wholes[row]])) for row in wholes}
    Sweep(whole.lab, rows, versions).run()
    return Shard(
        index=part.index,
        count=part.count,
        fingerprints=_fingerprints(options, config, list(whole.rows)),
        bisect=bisect,
        threshold=options.threshold,
        notes=(),
        rows=tuple(whole.lab.each(search, list(rows))),
    )


def _with_the_next(whole: Sweep, own: Sequence[Version]) -> list[Version]:
    """With the next shard's first release, so that no change falls between two shards."""
    later = [version for version in whole.versions if version > own[-1]]
    versions = [*own, *later[:1]]
    for row in (row for row in whole.rows if row.job.case.command):
        # Its tests are compared between neighbours that ran.
        while later[1:] and not row.lab.attempt(row.job, row.release(later.pop(0))).ran:
            versions.append(later[0])
    return versions


def _fingerprints(options: Options, config: Config, rows: Sequence[Row]) -> dict[str, str]:
    """Leaves out what differs between hosts, and passed values that could be secrets."""
    jobs = [row.job for row in rows]
    projects = [job.case.project for job in jobs if job.case.project]
    projects += [package.source for job in jobs for package in job.needs.projects]
    names = tuple(text.partition("=")[0] for text in options.env)
    unpassed = options.model_copy(update={"env": names})
    return {
        "cases": digest([(job.case.name, job.case.source, job.case.command) for job in jobs]),
        "options": digest(options.variant, [command_for(unpassed, job) for job in jobs]),
        "settings": digest(config.pythons, config.requirements, config.timeout, config.memory),
        "project's files that are not ignored": digest([each.fingerprint for each in projects]),
    }


def _record(row: Row, whole: Row, controls: Sequence[Row], *, bisect: bool) -> ShardRow:
    """`row` is the shard's part of `whole`."""
    searched = [len(seen) for seen in row.history.attempts]
    steps = tuple(kernel_steps(row, bisect=bisect))
    seen = list(zip(row.names, row.history.attempts, searched, strict=True))
    return ShardRow(
        case=row.job.case.name,
        variant=row.job.case.variant,
        device=row.job.device,
        releases=tuple(whole.names),
        newest=str(row.newest),
        is_command=bool(row.job.case.command),
        bisect_command=row.bisect_command("outcome"),
        run_commands={name: row.command_at(n) for n, name in enumerate(row.names)},
        attempts={name: _plain(attempts[:count]) for name, attempts, count in seen if count},
        rounds={name: _plain(each[count:]) for name, each, count in seen if each[count:]},
        trades={name: _plain(attempts.values()) for name, attempts in row.trades.items()},
        steps=steps,
        controls=tuple(tuple(control.cells()) for control in controls),
    )


def _plain(attempts: Iterable[Attempt]) -> tuple[dict[str, Any], ...]:
    shown = list(map(abridged, attempts))
    return tuple(ATTEMPTS.dump_python(shown, mode="json", exclude_defaults=True))
