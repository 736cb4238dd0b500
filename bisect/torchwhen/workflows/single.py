"""`run`: one cell, with its whole output."""

from collections.abc import Callable
from pathlib import Path

from torchwhen.attempts.local import LocalLab
from torchwhen.model.case import Case
from torchwhen.model.results import Cell
from torchwhen.workflows.session import Session


def run_once(
    session: Session[LocalLab], case: Case, release: str, show: Callable[[Path, Path], None]
) -> Cell:
    """`show` gets files with all of standard output and error. It always runs anew."""
    job = session.jobs.only_job(case, "outcome")
    session.catalogs.include([release])
    row = session.row(job, [session.catalogs.of(job.device).find(release)])
    session.show_made_script(case)
    with session.lab.cache.work_folder() as work:
        transcripts = work / "stdout", work / "stderr"
        attempt = session.lab.attempt_anew(job, row.releases[0], transcripts)
        if attempt.ran:
            show(*transcripts)
    row.history.record(0, attempt)
    return session.redacted(row.cells()[0])
