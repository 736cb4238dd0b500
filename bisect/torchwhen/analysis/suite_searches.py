"""What `matrix` and `bisect` ask of a project's tests."""

from collections.abc import Collection, Iterator
from itertools import pairwise

from torchwhen.analysis.findings import Found
from torchwhen.analysis.row import Row
from torchwhen.analysis.suite import Suite
from torchwhen.common.text import plural, ranges
from torchwhen.model.attempt import Attempt
from torchwhen.model.results import Change, Finding
from torchwhen.model.signatures import matches
from torchwhen.search.history import Answer, coarse_to_fine
from torchwhen.search.question import Question


def search_grid(row: Row, asked: Collection[str], *, bisect: bool) -> Found:
    """Bisect each test between the neighbours of a matrix's grid on which it passes and fails."""
    suite, names = Suite(row), row.names
    outcomes = {position: suite.outcomes(position) for position in suite.runs}
    ran = [position for position, run in suite.runs.items() if run.ran]
    findings: list[Finding] = []
    followed: set[str] = set()
    for pair in pairwise(ran) if bisect else ():
        if any(names[n] in asked and n not in suite.runs for n in range(*pair)):
            continue  # a shard is missing
        for good, bad in (pair, pair[::-1]):
            passed, failed = outcomes[good], outcomes[bad]
            tests = [t for t in failed if failed[t].failed and passed[t].outcome == "pass"]
            findings += map(_with_its_sides, suite.follow(tests, bad, pair, good) if tests else ())
            followed.update(tests)
    findings += suite.together(_without_an_edge(suite, outcomes, followed))
    # The supported range begins and ends on these, so every test has to run there.
    sides = {_passing_side(change) for finding in findings for change in finding.changes}
    for position in (n for n, name in enumerate(names) if name in sides):
        suite.run_in_full(position)
    cells = suite.cells()
    support = row.support(cells, {*asked, *(names[position] for position in suite.runs)})
    if any(finding.not_torchs for finding in findings):
        note = "A bound of the range comes from Python or a package, not from torch; see above."
        support = support.having(notes=(*support.notes, note))
    return Found(findings, cells, support)


def search_ends(row: Row, question: Question) -> Found | None:
    """Follow the tests that fail on `--bad`, or on the first release found to have failures.

    None if there are no such tests. The findings are folded into one, whose changes name them.
    """
    history, good = row.history, question.good
    span = question.span(len(history))
    if good is not None and not history.first(good).ran:
        return None
    found, failed_on, passed = None, dict[str, int](), set[str]()
    order = coarse_to_fine(*span) if question.bad is None else [question.bad]
    for position, run in history.sweep(order):
        bad = position if run.failed and not found else None
        # A test that fails everywhere must not end the search for one that comes and goes.
        for test, attempt in run.tests.items():
            if attempt.outcome == "pass":
                passed.add(test)
            elif _is_wanted(attempt, question):
                failed_on.setdefault(test, position)
        if found and (varying := failed_on.keys() & passed):
            bad = failed_on[min(varying)]
            passed -= varying
        if bad is not None:
            found = _follow_from(row, question, bad) or found
        if found and (found.findings[0].changes or good is not None):
            return found
    # Again, so that its cells show every release that has run since.
    return found and _follow_from(row, question, next(iter(failed_on.values())))


def _follow_from(row: Row, question: Question, bad: int) -> Found | None:
    suite, good = Suite(row), question.good
    passed = {} if good is None else suite.outcomes(good)
    tests = [
        test
        for test, attempt in suite.outcomes(bad).items()
        if _is_wanted(attempt, question) and (good is None or passed[test].outcome == "pass")
    ]
    if not tests:
        return None
    finding = _folded(suite.follow(tests, bad, question.span(len(row.releases)), good), row)
    cells = suite.cells()
    return Found([finding], cells, row.support(cells, (row.names[n] for n in suite.runs)))


def _is_wanted(attempt: Attempt, question: Question) -> bool:
    if question.match:
        return matches(question.match, attempt)
    return attempt.failed and attempt.lacks not in ("package", "dependency")


def _passing_side(change: Change) -> str | None:
    return {"introduced": change.before, "fixed": change.after}.get(change.kind)


def _with_its_sides(finding: Finding) -> Finding:
    """The search saw only one stretch, so it cannot say how far the failure reaches."""
    for change in finding.changes:
        if good := _passing_side(change):
            bad = change.after if good == change.before else change.before
            return finding.having(summary=f"Passes on {good} and fails on {bad}.")
    return finding


def _without_an_edge(
    suite: Suite, outcomes: dict[int, dict[str, Attempt]], followed: set[str]
) -> Iterator[Finding]:
    names = [suite.whole.names[position] for position in outcomes]
    for test in (test for test in next(iter(outcomes.values())) if test not in followed):
        seen = [of_a_release[test] for of_a_release in outcomes.values()]
        failing = [name for name, attempt in zip(names, seen, strict=True) if attempt.failed]
        failure = next((attempt for attempt in seen[::-1] if attempt.failed), None)
        passes = any(attempt.outcome == "pass" for attempt in seen)
        if failing and passes:
            summary = f"Fails on {ranges(failing, names)}; it was not bisected."
            answer = Answer("inconclusive", summary, (), failure)
        elif failing:
            answer = Answer("no-change", "Fails on every release that ran it.", (), failure)
        elif passes:
            answer = Answer("no-change", "Passes on every release that ran it.")
        elif any(run.ran for run in suite.runs.values()):
            answer = Answer("inconclusive", "Skipped on every release.")
        else:
            answer = Answer("inconclusive", f"Did not run: {seen[-1].detail}.")
        yield suite.finding(test, answer)


def _folded(findings: list[Finding], row: Row) -> Finding:
    changes: dict[object, Change] = {}
    for finding in findings:
        for change in finding.changes:
            edge = change.kind, change.before, change.after, change.untested, change.rivals
            earlier = changes[edge].tests if edge in changes else ()
            changes[edge] = change.having(tests=(*earlier, *finding.tests))
    placed = [finding for finding in findings if finding.changes]
    first, *others = placed[:1] + [finding for finding in findings if not finding.changes]
    count = sum(len(finding.tests) for finding in placed or [first])
    summary = f"{plural(count, 'test')}: {first.summary}" if count else first.summary
    if len(placed) > 1:
        summary = f"{plural(count, 'test')} change, in {plural(len(changes), 'place')}."
    notes = [note for finding in findings for note in finding.notes]
    notes += [f"{', '.join(f.tests[:5]) or f.case}: {f.summary}" for f in others]
    order = row.names.index
    return first.having(
        case=row.job.case.name,
        tests=(),
        summary=summary,
        failure=first.failure if len(placed) < 2 else "",
        changes=tuple(sorted(changes.values(), key=lambda change: order(change.before))),
        notes=tuple(dict.fromkeys(notes)),
        not_run=tuple(n for n in first.not_run if all(n in f.not_run for f in findings)),
    )
