"""Attempts that shards recorded. Nothing runs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from torchwhen.attempts.lab import Lab, Surroundings
from torchwhen.cases.making import make_case
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.needs import Needs
from torchwhen.model.release import Build, Release
from torchwhen.model.results import ShardRow

ATTEMPTS = TypeAdapter(list[Attempt])
NOT_RECORDED = Attempt("unavailable", "no shard ran it")

# Each shard's record of one row, by the shard's index.
Records = Mapping[int, ShardRow]


class RecordedLab(Lab):
    def __init__(self, records: Records, owned: Mapping[str, int]) -> None:
        """`owned` has each release, and the index of the shard that it belongs to."""
        self.records, first = records, next(iter(records.values()))
        case = replace(make_case("pass", first.case, first.case, None), variant=first.variant)
        self.job = Job(case, first.device, "outcome", Needs(), {}, None, 0, 0)
        trades = (trade for record in records.values() for trade in record.trades.items())
        longest_last = sorted(trades, key=lambda trade: len(trade[1]))
        self.series = {name: read_attempts(seen) for name, seen in longest_last}
        for name, owner in owned.items():
            # A release's times are its own shard's alone.
            others = (r.attempts.get(name, ()) for i, r in records.items() if i != owner)
            seen = read_attempts(records[owner].attempts.get(name, ()))
            seen += [replace(a, sample=None) for each in others for a in read_attempts(each)]
            self.series[name] = sorted(seen, key=lambda attempt: not attempt.ran)

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        seen = self.series.get(str(release) if job is self.job else trade_name(job, release), [])
        return seen[number] if number < len(seen) else NOT_RECORDED

    def surroundings(self, job: Job, release: Release) -> Surroundings:
        if not (setup := self.attempt(job, release).setup):
            raise Unavailable(NOT_RECORDED.detail)
        build = Build(setup.source, setup.wheel, "", None, setup.cuda_variant)
        return Surroundings(build, setup.python, setup.dependencies)


def trade_name(job: Job, release: Release) -> str:
    """Names a release with the tests, the Python and the packages that a job asks for."""
    needs = job.needs  # a trade always names the wheel's origin
    traded = needs.origin and (needs.origin, needs.oldest_python, needs.preferred)
    return f"{release} {digest(traded, job.only)}"


def read_attempts(attempts: Iterable[dict[str, Any]]) -> list[Attempt]:
    return ATTEMPTS.validate_python(attempts)
