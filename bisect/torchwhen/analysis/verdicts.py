"""A bisect's search, and the steps that follow it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchwhen.analysis import backtrace, moved, nightlies, pin
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.searching import bare_verdict, search
from torchwhen.common.text import ranges
from torchwhen.model.job import Job
from torchwhen.model.results import Cell, Finding, Verdict
from torchwhen.search.question import Question

STEPS: tuple[Callable[[Search, Verdict], Verdict], ...] = (
    nightlies.narrow,
    backtrace.add,
    pin.add,
    moved.qualify,
)


def find_verdict(row: Row, question: Question) -> tuple[Search, Verdict]:
    if row.job.follows == "number" and question.good is None and question.bad is None:
        question = _between_the_reported(row, question)
    done, verdict = search(row, question)
    for step in STEPS:
        verdict = step(done, verdict)
    first, last = question.span(len(row.releases))
    within = row.names[first : last + 1]
    return done, verdict.having(not_run=tuple(name for name in within if name in verdict.not_run))


def _between_the_reported(row: Row, question: Question) -> Question:
    """A survey of every release takes minutes, and a report that names both ends needs none."""
    good = next(row.positions(question.claims.good), None)
    if good is None or question.suspect is None:
        return question
    passes = all(row.history.first(end).outcome == "pass" for end in (good, question.suspect))
    return replace(question, good=good, bad=question.suspect) if passes else question


class Stopped(KeyboardInterrupt):
    """Ctrl-C, with what was known by then."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def so_far(row: Row) -> Verdict:
    cells, groups = row.cells(), defaultdict[str, list[str]](list)
    for cell in cells:
        groups[cell.outcome].append(cell.release)
    seen = "; ".join(f"{outcome} on {ranges(on, row.names)}" for outcome, on in groups.items())
    reasons = [f"It was stopped. So far: {seen or 'nothing'}.", "Running it again resumes it."]
    return inconclusive(row.job, reasons, cells)


def inconclusive(job: Job, reasons: list[str], cells: Sequence[Cell] = ()) -> Verdict:
    finding = Finding(
        case=job.case.name,
        variant=job.case.variant,
        device=job.device,
        metric=job.metric,
        status="inconclusive",
        summary=reasons[0],
        notes=tuple(reasons[1:]),
    )
    return bare_verdict(job, finding, cells)
