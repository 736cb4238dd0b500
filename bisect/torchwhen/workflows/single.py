"""`run`: a cell on each of some releases, with its whole output."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from torchwhen.analysis.row import Row
from torchwhen.attempts.local import LocalLab
from torchwhen.common.errors import BadInput
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.results import Comparison
from torchwhen.search.printed import comparable, output_diff
from torchwhen.workflows.session import Session

Show = Callable[[str, Path, Path], None]  # a release, and files with its standard output and error


def run_case(
    session: Session[LocalLab], case: Case, releases: Sequence[str], show: Show
) -> Comparison:
    """It always runs anew."""
    job = session.jobs.only_job(case, "output" if releases[1:] else "outcome")
    session.catalogs.include(releases)
    keep = session.options.keep and session.options.keep.absolute()
    found = map(session.catalogs.of(job.device).find, releases)
    row = session.row(replace(job, keep=keep), list(dict.fromkeys(found)))
    for folder in (keep / name for name in row.names) if keep else ():
        if os.path.lexists(folder):
            raise BadInput(f"{folder} is already there. Give --keep another folder.")
    session.show_made_script(job.case)
    for position in range(len(row.releases)):
        row.history.record(position, _run(session.lab, row, position, show))
    diffs = (_diff(row, *pair) for pair in pairwise(row.history.tried))
    return session.redacted(Comparison(cells=tuple(row.cells()), diffs=tuple(diffs)))


def _run(lab: LocalLab, row: Row, position: int, show: Show) -> Attempt:
    with lab.cache.work_folder() as work:
        transcripts = work / "stdout", work / "stderr"
        attempt = lab.attempt_anew(row.job, row.releases[position], transcripts)
        if attempt.ran:
            show(row.names[position], *transcripts)
    return attempt


def _diff(row: Row, one: int, other: int) -> str:
    old, new = (comparable(row.history.first(n).stdout, row.names[n]) for n in (one, other))
    return output_diff(old, new, (row.names[one], row.names[other]), row.tolerance)


def open_shell(session: Session[LocalLab], case: Case, release: str, command: Sequence[str]) -> int:
    if session.options.runner != "local":
        raise BadInput("`shell` runs with the local runner only.")
    job = session.jobs.only_job(case, "outcome")
    session.catalogs.include([release])
    found = session.catalogs.of(job.device).find(release)
    session.show_made_script(job.case)
    if not command:
        session.progress.say("What you write here is thrown away, except under --writable.")
    return session.lab.executor.attend(job, found, command or ["bash", "--norc"])
