"""A project's command as a row for each of its tests. Tests that fail together run together."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.analysis.findings import make_finding
from torchwhen.analysis.row import Row
from torchwhen.common.text import plural
from torchwhen.model.attempt import SESSION, Attempt
from torchwhen.model.job import Job
from torchwhen.model.results import Cell, Finding, Support
from torchwhen.running.pytest_runs import attempt_of, holders
from torchwhen.search.following import Followed, both_edges, conclude
from torchwhen.search.history import Answer
from torchwhen.search.signatures import alike
from torchwhen.search.support import find_support

_TRIES_ALONE, _TRIES_WITH_THE_REST = 3, 2


class Suite:
    def __init__(self, whole: Row, command: str) -> None:
        """`whole` has the runs of the whole command so far; `command` is for the findings."""
        self.whole, self._command = whole, command
        self.runs = {n: seen[0] for n, seen in enumerate(whole.history.attempts) if seen}
        self.run_command = functools.cache(whole.run_command)
        self._asked: dict[object, Attempt] = {}
        self._rows = {
            test: _TestRow(self, test, whole.job) for test in tests_in(self.runs.values())
        }
        for row in self._rows.values():
            row.start_from(self.runs)

    def outcomes(self, position: int) -> dict[str, Attempt]:
        return {test: row.history.attempts[position][0] for test, row in self._rows.items()}

    def name(self, test: str) -> str:
        """The row of whatever belongs to no test is named after the command."""
        if test:
            return test
        has_tests = any(len(run.tests) > 1 for run in self.runs.values())
        return self.whole.job.case.name + " (outside its tests)" * has_tests

    def follow(
        self, tests: Sequence[str], bad: int, span: tuple[int, int], good: int | None
    ) -> list[Finding]:
        """Find the edges, within `span`, of the failures that these tests have on `bad`."""
        whole, found, left = self.whole.job, [], dict.fromkeys(tests)
        can_choose = all("::" in test for test in tests)
        jobs = [(replace(whole, only=tuple(tests)), _TRIES_ALONE)] * can_choose
        # A test may fail, or pass, only because of those that ran before it.
        for job, tries in (*jobs, (replace(whole), _TRIES_WITH_THE_REST)):
            for row in (_TestRow(self, test, job) for test in list(left)):
                row.start_from({n: run for n, run in self.runs.items() if span[0] <= n <= span[1]})
                if row.repeats(bad, tries) and (good is None or row.repeats(good, 1)):
                    found.append(self._finding(row, _edges(row, bad, span)))
                    self._rows[row.test].add(row)
                    del left[row.test]
                elif not job.only:
                    self._rows[row.test].add(row)
        unsteady = f"It failed on {self.whole.history.names[bad]}, but its outcomes do not repeat."
        for row in (self._rows[test] for test in left):
            found.append(self.plain_finding(row.test, Answer("inconclusive", unsteady)))
        return together(found)

    def run_in_full(self, position: int) -> None:
        if position not in self.runs:
            self.runs[position] = run = self.whole.history.first(position)
            for test, row in self._rows.items():
                row.history.attempts[position].insert(0, attempt_of(test, run))

    def ask(self, job: Job, position: int, number: int, note: str) -> Attempt:
        """Every test of a group asks for the same attempts."""
        key = job.only, job.needs, position, number
        if key not in self._asked:
            self._asked[key] = self.whole.attempt_as(job, position, number, note)
        return self._asked[key]

    def plain_finding(self, test: str, answer: Answer) -> Finding:
        return self._finding(self._rows[test], answer)

    def cells(self) -> list[Cell]:
        return [cell for row in self._rows.values() for cell in row.cells()]

    def support(self, cells: Sequence[Cell], asked: Iterable[str]) -> Support:
        whole = self.whole
        return find_support(
            cells, whole.job.device, whole.history.names, set(asked), str(whole.newest)
        )

    def _finding(self, row: _TestRow, answer: Answer) -> Finding:
        finding = make_finding(row, answer, "outcome", self._command)
        ran = {self.whole.history.names[position] for position in self.runs}
        not_run = tuple(name for name in finding.not_run if name not in ran)
        tests = (finding.case,) if row.test else ()
        return finding.model_copy(update={"tests": tests, "not_run": not_run})


def tests_in(runs: Iterable[Attempt]) -> list[str]:
    """A file that could not be collected is a row only if none of its tests is known."""
    runs = list(runs)
    names = dict.fromkeys(name for run in runs[::-1] for name in run.tests)
    holding = {holder for name in names if name for holder in holders(name)}
    tests = [name for name in names if name and name not in holding]
    fails_apart = any(len(run.tests) > 1 and run.tests[SESSION].failed for run in runs)
    return sorted(tests, key=lambda name: name.partition("::")[0]) + [SESSION] * (
        fails_apart or not tests
    )


def together(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that say the same of several tests become one."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        edges = [(c.kind, c.before, c.after, c.untested, c.rivals) for c in finding.changes]
        failure = tuple(finding.failure.split()[:2])  # the outcome, and the exception or signal
        groups.setdefault((finding.status, finding.summary, failure, *edges), []).append(finding)
    return [
        group[0].model_copy(update={"tests": tuple(t for each in group for t in each.tests)})
        for group in groups.values()
    ]


def _edges(row: _TestRow, bad: int, span: tuple[int, int]) -> Answer:
    history = row.history
    followed = Followed(bad, history.first(bad))
    if boundaries := both_edges(history, followed, *span):
        return conclude(history, followed, boundaries)
    failing = sum(any(alike(a, followed.attempt) for a in seen) for seen in history.attempts)
    if any(map(history.passed, range(len(history)))):
        return Answer("inconclusive", "It fails now and then on both sides.", (), followed.attempt)
    summary = f"Fails on the {plural(failing, 'release')} tried."
    return Answer("no-change", summary, (), followed.attempt)


class _TestRow(Row):
    def __init__(self, suite: Suite, test: str, job: Job) -> None:
        case = replace(job.case, name=suite.name(test))
        super().__init__(suite.whole.lab, replace(job, case=case), suite.whole.releases)
        self.test, self._suite = test, suite
        self._started: set[int] = set()

    @property
    def newest(self) -> Version:
        return self._suite.whole.newest

    def run_command(self, release: str) -> str:
        return self._suite.run_command(release)

    def start_from(self, runs: dict[int, Attempt]) -> None:
        for position, run in runs.items():
            self.history.attempts[position].append(attempt_of(self.test, run))
        self._started = set(runs)

    def add(self, other: _TestRow) -> None:
        for position, seen in enumerate(other.history.attempts):
            self.history.attempts[position] += seen[position in other._started :]

    def repeats(self, position: int, tries: int) -> bool:
        first = self.history.first(position)
        return any(alike(first, self.history.run(position)) for _ in range(tries))

    def attempt_as(self, job: Job, position: int, number: int, note: str = "") -> Attempt:
        if job is self.job and position in self._started:
            if job.only:
                number -= 1  # the first was the whole command's
            else:
                self._suite.ask(self._named(job), position, 0, note)  # a shard records them all
        return attempt_of(self.test, self._suite.ask(self._named(job), position, number, note))

    def _named(self, job: Job) -> Job:
        return replace(job, case=self._suite.whole.job.case)
