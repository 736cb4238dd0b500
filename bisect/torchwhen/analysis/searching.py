"""The search that a row's metric calls for, and its result as a bare verdict."""

from collections.abc import Sequence

from torchwhen.analysis.findings import Found, make_finding
from torchwhen.analysis.measuring import Measuring
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.suite_searches import search_ends
from torchwhen.model.job import Job
from torchwhen.model.results import Cell, Finding, Support, Verdict, latest_date
from torchwhen.running.imported import neighbours
from torchwhen.search.failures import search_failure
from torchwhen.search.history import Answer
from torchwhen.search.outputs import search_output
from torchwhen.search.question import Question


def search(row: Row, question: Question) -> tuple[Search, Verdict]:
    job, holds = row.job, None
    if job.follows == "number":
        measuring = Measuring(row, job.metric)
        answer, holds = measuring.search(question), measuring.holds
    elif job.follows == "output":
        answer = search_output(row.history, question, row.tolerance)
    elif job.case.pytest_at and (found := search_ends(row, question)):
        return _of_tests(row, question, found)
    else:
        answer = search_failure(row.history, question)
    done = Search(row, answer, job.metric, question, holds)
    finding, cells = make_finding(done), row.cells(answer.followed)
    support = None
    if job.case.command and job.follows == "failure":  # a pass says nothing of a time or an output
        support = row.support(cells, (cell.release for cell in cells))
    return done, bare_verdict(job, finding, cells, support)


def bare_verdict(
    job: Job, finding: Finding, cells: Sequence[Cell] = (), support: Support | None = None
) -> Verdict:
    return Verdict(
        **dict(finding),
        date=latest_date(cells),
        about=job.case.info,
        script=job.case.source,
        edits=job.case.edits,
        modules=neighbours(job.case),
        support=(support,) if support and support.supported is not None else (),
        cells=tuple(cells),
    )


def _of_tests(row: Row, question: Question, found: Found) -> tuple[Search, Verdict]:
    """With the cells of those tests alone that fail somewhere."""
    (finding,), cells = found.findings, found.cells
    stack = next((c.stack for c in cells if f"{c.outcome}: {c.detail}" == finding.failure), "")
    failing = {cell.case for cell in cells if cell.outcome not in ("pass", "unavailable")}
    shown = [cell for cell in cells if cell.case in failing]
    done = Search(row, Answer(finding.status, finding.summary), question=question)
    return done, bare_verdict(row.job, finding, shown, found.support).having(stack=stack)
