"""A matrix's rows on the releases that were asked for, and the search of each row after that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchwhen.analysis.findings import Found, make_finding
from torchwhen.analysis.measuring import Measuring
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.suite_searches import search_grid
from torchwhen.attempts.lab import Lab
from torchwhen.common.errors import BadInput
from torchwhen.model.metrics import KERNEL_METRICS
from torchwhen.model.results import Finding
from torchwhen.search.rows import search_row

MAX_CELLS = 300_000


@dataclass(frozen=True)
class Sweep:
    lab: Lab
    rows: dict[Row, list[Row]]  # each with its controls, which run only where it fails
    versions: Sequence[Version]

    def search(self, *, bisect: bool) -> list[Found]:
        def search(row: Row) -> Found:
            if row.job.case.command:
                return search_grid(row, list(map(str, self.versions)), bisect=bisect)
            findings = [*outcomes(row, bisect=bisect), *kernel_steps(row, bisect=bisect)]
            return Found(findings, [c for each in (row, *self.rows[row]) for c in each.cells()])

        self.run()
        return self.lab.each(search, list(self.rows))

    def run(self) -> None:
        columns = [[(row.job, row.release(v)) for row in self.rows] for v in self.versions]
        for version, _ in zip(self.versions, self.lab.in_turn(columns), strict=True):
            for row, controls in self.rows.items():
                attempt = row.history.first(position := row.position(version))
                require_few_enough(len(attempt.tests), len(self.versions))
                for control in controls if attempt.failed and not attempt.lacks else ():
                    control.history.first(position)


def outcomes(row: Row, *, bisect: bool) -> list[Finding]:
    return [make_finding(Search(row, each)) for each in search_row(row.history, bisect=bisect)]


def kernel_steps(row: Row, *, bisect: bool) -> Iterator[Finding]:
    ran = any(attempt.ran for seen in row.history.attempts for attempt in seen)
    own = [row.job.metric] if row.job.repeats_the_script else []
    for metric in KERNEL_METRICS + own if bisect and row.job.case.kernel and ran else ():
        yield make_finding(Measuring(row, metric, in_matrix=True).follow_up())


def require_few_enough(rows: int, releases: int) -> None:
    if rows * releases > MAX_CELLS:
        raise BadInput(
            f"{rows} rows on {releases} releases are over the limit of {MAX_CELLS} cells for a"
            " device. Choose fewer of either."
        )
