"""`run`: one cell, with its whole output."""

from collections.abc import Callable
from pathlib import Path

from torchwhen.analysis.row import Row
from torchwhen.model.case import Case
from torchwhen.model.results import Cell
from torchwhen.workflows.lab import Lab


def run_once(lab: Lab, case: Case, release: str, show: Callable[[Path, Path], None]) -> Cell:
    """`show` gets files with all of standard output and error. It always runs anew."""
    job = lab.jobs.only_job(case, "outcome")
    lab.name([release])
    row = Row(lab, job, [lab.catalog(job.device).find(release)])
    lab.show_made_script(case)
    with lab.cache.work_folder() as work:
        transcripts = work / "stdout", work / "stderr"
        attempt = lab.attempt_anew(job, row.releases[0], transcripts)
        if attempt.ran:
            show(*transcripts)
    row.history.attempts[0].append(attempt)
    return lab.redacted(row.cells()[0])
