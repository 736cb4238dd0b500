"""The Python API. The commands call these too."""

import os
from collections.abc import Sequence
from pathlib import Path

from torchwhen.cases.lookup import default_cases
from torchwhen.common.errors import BadInput
from torchwhen.model import results
from torchwhen.progress import Progress
from torchwhen.report.terminal import matrix_text, verdict_text
from torchwhen.workflows.request import Command, read_one_case, read_request
from torchwhen.workflows.session import open_session
lazy from torchwhen.report import issue
lazy from torchwhen.report.ownership import require_room_for_reports
lazy from torchwhen.report.publish import publish
lazy from torchwhen.workflows.bisecting import bisect_case
lazy from torchwhen.workflows.causes import explain_case
lazy from torchwhen.workflows.matrices import run_matrix

Named = str | os.PathLike[str]


class Verdict(results.Verdict):
    def __str__(self) -> str:
        return verdict_text(self)


class Matrix(results.Matrix):
    def __str__(self) -> str:
        return matrix_text(self)


def bisect(
    case: Named | None = None,
    *,
    command: Command = None,
    good: Named | None = None,
    bad: Named | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Verdict:
    """Find the releases at which a case, a file or a command changes.

    The options are the command's, without dashes; `--with` is `requirements`. With a case,
    `command` is its arguments.
    """
    found, chosen = read_one_case(
        "bisect", None if case is None else os.fspath(case), command, options
    )
    with open_session(chosen, progress or Progress()) as session:
        _, verdict = bisect_case(session, found, _text(good), _text(bad))
        return Verdict(**dict(session.redacted(verdict)))


def explain(
    case: Named | None = None,
    *,
    command: Command = None,
    good: Named | None = None,
    bad: Named | None = None,
    out: Named | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Verdict:
    """As `bisect`, with a `cause` in each change. `out` gets a reproducer and an issue."""
    found, chosen = read_one_case(
        "explain", None if case is None else os.fspath(case), command, options
    )
    if out is not None:
        issue.require_room(Path(out))
    with open_session(chosen, progress or Progress()) as session:
        verdict = session.redacted(explain_case(session, found, _text(good), _text(bad)))
        for path in issue.write(verdict, Path(out)) if out is not None else ():
            session.progress.say(f"Wrote {path}.")
    return Verdict(**dict(verdict))


def matrix(
    cases: Named | Sequence[Named] = (),
    *,
    command: Command = None,
    releases: str | Sequence[str] | None = None,
    out: Named | None = None,
    bisect: bool = True,
    progress: Progress | None = None,
    **options: object,
) -> Matrix:
    """Run cases, files, folders or a command across releases. With `out`, write reports there."""
    names = [cases] if isinstance(cases, str | os.PathLike) else cases
    listed = isinstance(releases, list | tuple)
    spec = ",".join(str(_text(each)) for each in releases or ()) if listed else _text(releases)
    request = read_request("matrix", [os.fspath(name) for name in names], command, spec, options)
    if out is not None:
        require_room_for_reports(Path(out))
    with request.session(progress or Progress()) as session:
        result = run_matrix(
            session, request.cases or default_cases(), request.releases, bisect=bisect
        )
        result = session.redacted(result)
    if out is not None:
        publish(result, Path(out))
    return Matrix(**dict(result))


def _text(release: object) -> str | None:
    if release is None or isinstance(release, str):
        return release
    if isinstance(release, os.PathLike):
        return str(Path(release).absolute())
    raise BadInput(f"Give the release {release} as a string: as a number, 1.10 is 1.1.")
