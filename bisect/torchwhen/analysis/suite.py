"""A project's command as a row for each of its tests. Tests that fail together run together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torchwhen.analysis.findings import make_finding
from torchwhen.analysis.row import Row, Search
from torchwhen.attempts.lab import Lab, Surroundings, Wish
from torchwhen.model.attempt import SESSION, Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.model.results import Cell, Finding
from torchwhen.model.signatures import alike
from torchwhen.running.pytest_runs import attempt_of, holders
from torchwhen.search.following import Followed, both_edges, conclude
from torchwhen.search.history import Answer, History

_TRIES_ALONE, _TRIES_WITH_THE_REST = 3, 2


class Suite:
    def __init__(self, whole: Row) -> None:
        """`whole` has the runs of the whole command so far."""
        self.whole = whole
        self.runs = {n: whole.history.first(n) for n in whole.history.tried}
        self._asked: dict[object, Attempt] = {}
        self._failures: dict[str, tuple[str, str]] = {}  # by row: the outcome, and its cause
        self._rows = {t: self._row(t, whole.job, self.runs) for t in tests_in(self.runs.values())}

    def outcomes(self, position: int) -> dict[str, Attempt]:
        return {test: row.history.first(position) for test, row in self._rows.items()}

    def follow(
        self, tests: Sequence[str], bad: int, span: tuple[int, int], good: int | None
    ) -> list[Finding]:
        """Find the edges, within `span`, of the failures that these tests have on `bad`."""
        whole, found, left = self.whole.job, [], dict.fromkeys(tests)
        runs = {n: run for n, run in self.runs.items() if span[0] <= n <= span[1]}
        # A test may fail, or pass, only because of those that ran before it.
        jobs = [(replace(whole), _TRIES_WITH_THE_REST)]
        if all("::" in test for test in tests):
            jobs.insert(0, (replace(whole, only=tuple(tests)), _TRIES_ALONE))
        for job, tries in jobs:
            for test in list(left):
                history = (row := self._row(test, job, runs)).history
                if _repeats(history, bad, tries) and (good is None or _repeats(history, good, 1)):
                    followed = Followed(bad, history.first(bad))
                    answer = conclude(history, followed, both_edges(history, followed, *span))
                    found.append(self.finding(test, answer, row))
                    del left[test]
                elif job.only:
                    continue
                for n in history.tried:
                    new = history.attempts[n][1:] if n in runs else history.attempts[n]
                    self._rows[test].history.record(n, *new)
        unsteady = f"It failed on {self.whole.names[bad]}, but its outcomes do not repeat."
        found += [self.finding(test, Answer("inconclusive", unsteady)) for test in left]
        return self.together(found)

    def run_in_full(self, position: int) -> None:
        if position not in self.runs:
            self.runs[position] = run = self.whole.history.first(position)
            for test, row in self._rows.items():
                row.history.record(position, attempt_of(test, run))

    def ask(self, job: Job, position: int, number: int, note: str) -> Attempt:
        """Every test of a group asks for the same attempts."""
        key = job.only, job.needs, position, number
        if key not in self._asked:
            named = replace(job, case=self.whole.job.case)
            self._asked[key] = self.whole.attempt_as(named, position, number, note)
        return self._asked[key]

    def finding(self, test: str, answer: Answer, row: Row | None = None) -> Finding:
        finding = make_finding(Search(row or self._rows[test], answer))
        if failure := answer.followed:
            self._failures[finding.case] = failure.outcome, failure.cause
        ran = {self.whole.names[position] for position in self.runs}
        not_run = tuple(name for name in finding.not_run if name not in ran)
        return finding.having(tests=(finding.case,) if test else (), not_run=not_run)

    def together(self, findings: Iterable[Finding]) -> list[Finding]:
        """Findings that say the same of several tests become one."""
        groups: dict[object, list[Finding]] = defaultdict(list)
        for each in findings:
            edges = [(c.kind, c.before, c.after, c.untested, c.rivals) for c in each.changes]
            groups[each.status, each.summary, self._failures.get(each.case), *edges].append(each)
        return [
            group[0].having(tests=tuple(test for each in group for test in each.tests))
            for group in groups.values()
        ]

    def cells(self) -> list[Cell]:
        return [cell for row in self._rows.values() for cell in row.cells()]

    def _row(self, test: str, job: Job, runs: dict[int, Attempt]) -> Row:
        """The row of whatever belongs to no test is named after the command."""
        name = test or job.case.name
        if not test and any(len(run.tests) > 1 for run in self.runs.values()):
            name += " (outside its tests)"
        own = replace(job, case=replace(job.case, name=name))
        row = replace(self.whole, lab=_TestLab(self, test, own, set(runs)), job=own)
        for position, run in runs.items():
            row.history.record(position, attempt_of(test, run))
        return row


@dataclass
class _TestLab(Lab):
    """Gives one test's part in the suite's attempts."""

    suite: Suite
    test: str
    job: Job
    started: set[int]  # releases whose first attempt was the whole command's

    def attempt(self, job: Job, release: Release, number: int = 0, note: str = "") -> Attempt:
        position = self.suite.whole.position(release.version)
        if job is self.job and position in self.started:
            if job.only:
                number -= 1
            else:
                self.suite.ask(job, position, 0, note)  # a shard records them all
        return attempt_of(self.test, self.suite.ask(job, position, number, note))

    def surroundings(self, job: Job, release: Release) -> Surroundings:
        return self.suite.whole.lab.surroundings(job, release)

    def expect(self, wishes: Sequence[Wish]) -> None:
        whole = self.suite.whole
        whole.lab.expect([(replace(job, case=whole.job.case), at, n) for job, at, n in wishes])


def tests_in(runs: Iterable[Attempt]) -> list[str]:
    """A file that could not be collected is a row only if none of its tests is known."""
    runs = list(runs)
    names = dict.fromkeys(name for run in runs[::-1] for name in run.tests)
    holding = {holder for name in names if name for holder in holders(name)}
    tests = [name for name in names if name and name not in holding]
    fails_apart = any(len(run.tests) > 1 and run.tests[SESSION].failed for run in runs)
    tests.sort(key=lambda name: name.partition("::")[0])
    return [*tests, SESSION] if fails_apart or not tests else tests


def _repeats(history: History, position: int, tries: int) -> bool:
    first = history.first(position)
    return any(alike(first, history.run(position)) for _ in range(tries))
