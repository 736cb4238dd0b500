"""A bisect's search, and the steps that follow it."""

from collections.abc import Callable

from torchwhen.analysis import backtrace, nightlies, pin
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.searching import search
from torchwhen.model.results import Verdict
from torchwhen.search.question import Question

STEPS: tuple[Callable[[Search, Verdict], Verdict], ...] = (nightlies.narrow, backtrace.add, pin.add)


def find_verdict(row: Row, question: Question) -> Verdict:
    row.prepare(end for end in (question.good, question.bad) if end is not None)
    done, verdict = search(row, question)
    for step in STEPS:
        verdict = step(done, verdict)
    first, last = question.span(len(row.releases))
    within = row.names[first : last + 1]
    return verdict.having(not_run=tuple(name for name in within if name in verdict.not_run))
