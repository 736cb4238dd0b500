"""The Python API. The commands call these too."""

import os
from collections.abc import Sequence
from pathlib import Path

from torchwhen import results
from torchwhen.cases.lookup import find_case, find_cases
from torchwhen.errors import BadInput
from torchwhen.progress import Progress
from torchwhen.report.terminal import matrix_text, verdict_text
from torchwhen.workflows.lab import open_lab
from torchwhen.workflows.options import read_options

Named = str | os.PathLike[str]


class Verdict(results.Verdict):
    def __str__(self) -> str:
        return verdict_text(self)


class Matrix(results.Matrix):
    def __str__(self) -> str:
        return matrix_text(self)


def bisect(
    case: Named,
    *,
    good: str | None = None,
    bad: str | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Verdict:
    """Find the releases at which a case, given by name or as a file, changes.

    The options are the command's, without dashes; `--with` is `requirements`.
    """
    from torchwhen.workflows.bisecting import bisect_case

    chosen, found = read_options(options), find_case(os.fspath(case))
    with open_lab(chosen, progress or Progress()) as lab:
        return Verdict(**dict(bisect_case(lab, found, _text(good), _text(bad))))


def matrix(
    cases: Named | Sequence[Named] = (),
    *,
    releases: str | Sequence[str] | None = None,
    out: Named | None = None,
    bisect: bool = True,
    progress: Progress | None = None,
    **options: object,
) -> Matrix:
    """Run cases, files and folders across releases. With `out`, write the reports there."""
    from torchwhen.report.publish import publish
    from torchwhen.workflows.matrices import run_matrix

    names = [cases] if isinstance(cases, str | os.PathLike) else cases
    chosen, found = read_options(options), find_cases([os.fspath(name) for name in names])
    if chosen.metric or chosen.match:
        raise BadInput("Only `bisect` takes a metric or a pattern to match.")
    spec = ",".join(releases) if isinstance(releases, list | tuple) else _text(releases)
    if out is not None:
        _require_writable(Path(out))
    with open_lab(chosen, progress or Progress()) as lab:
        result = run_matrix(lab, found, spec, bisect=bisect)
    if out is not None:
        publish(result, Path(out))
    return Matrix(**dict(result))


def _require_writable(folder: Path) -> None:
    """Say so before the run, not after it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise BadInput(
            f"Cannot write the reports in {folder}: {existing} is not a writable folder."
        )


def _text(release: object) -> str | None:
    if release is None or isinstance(release, str):
        return release
    raise BadInput(f"Give the release {release} as a string: as a number, 1.10 is 1.1.")
