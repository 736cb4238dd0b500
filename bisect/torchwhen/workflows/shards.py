"""One part of a matrix: which releases it has, and what it records for the merge."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from torchwhen.analysis.row import Row, abridged
from torchwhen.common.errors import BadInput
from torchwhen.common.files import digest
from torchwhen.model.attempt import Attempt
from torchwhen.model.results import Finding, ShardRow
from torchwhen.report.commands import command_for
from torchwhen.workflows.lab import Lab

ATTEMPTS = TypeAdapter(list[Attempt])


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


def fingerprints(lab: Lab, rows: Sequence[Row]) -> dict[str, str]:
    """Leaves out what differs between hosts, and passed values that could be secrets."""
    config, jobs = lab.config, [row.job for row in rows]
    projects = [job.case.project for job in jobs if job.case.project]
    projects += [package.source for job in jobs for package in job.needs.projects]
    names = tuple(text.partition("=")[0] for text in lab.options.env)
    unpassed = lab.options.model_copy(update={"env": names})
    return {
        "cases": digest([(job.case.name, job.case.source, job.case.command) for job in jobs]),
        "options": digest(lab.options.variant, [command_for(unpassed, job) for job in jobs]),
        "settings": digest(config.pythons, config.requirements, config.timeout, config.memory),
        "project's files that are not ignored": digest([each.fingerprint for each in projects]),
    }


def record_row(
    row: Row,
    whole: Row,
    command: str,
    searched: Sequence[int],
    steps: Sequence[Finding],
    controls: Sequence[Row],
) -> ShardRow:
    """`row` is the shard's part of `whole`. `searched` counts its attempts from before timing."""
    seen = list(zip(row.history.names, row.history.attempts, searched, strict=True))
    return ShardRow(
        case=row.job.case.name,
        variant=row.job.case.variant,
        device=row.job.device,
        releases=tuple(whole.history.names),
        newest=str(row.newest),
        is_command=bool(row.job.case.command),
        bisect_command=command,
        run_commands={name: row.run_command(name) for name in row.history.names},
        attempts={name: _plain(attempts[:count]) for name, attempts, count in seen if count},
        rounds={name: _plain(each[count:]) for name, each, count in seen if each[count:]},
        trades={name: _plain(attempts.values()) for name, attempts in row.trades.items()},
        steps=tuple(steps),
        controls=tuple(tuple(control.cells()) for control in controls),
    )


def _plain(attempts: Iterable[Attempt]) -> tuple[dict[str, Any], ...]:
    shown = list(map(abridged, attempts))
    return tuple(ATTEMPTS.dump_python(shown, mode="json", exclude_defaults=True))
