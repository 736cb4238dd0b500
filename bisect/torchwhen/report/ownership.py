"""A report replaces only the files of an earlier report, which are known by their content.

A list of what was written would not do: it is lost when a folder is copied or committed in part,
and says nothing of a file that has since been replaced.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.common.report_files import BADGE, CSV, DATA, HTML, MARKDOWN, PLOTS_FOLDER, SCHEMA
from torchwhen.model.results import Matrix

_BYTES_READ = 5_000_000
_PLOT_NAME = re.compile(r"\w+-[0-9a-f]{8}-\w+-\w+\.svg")
# A file has every mark of its kind. Reports of all versions have them, so never narrow one.
_MARKS = {
    MARKDOWN: (r"\A# PyTorch compatibility\s+Run on \S+, on ",),
    HTML: (
        r"\A<!DOCTYPE html>",
        r"default-src 'none'; script-src 'sha256-",
        r"<title>PyTorch compatibility</title>",
    ),
    DATA: (r'\A\{\s*"schema_version": ?\d+,\s*"date": ?"[^"]*",\s*"host":',),
    SCHEMA: (r'\A\{\s*"\$schema":', r'"title": ?"CaseInfo"', r'"title": ?"Matrix"'),
    CSV: (
        r"\Acase,variant,device,release,outcome,detail,matching,attempts,"
        r"seconds,peak_bytes,python,build,host,date\n",
    ),
    BADGE: (r'\A<svg [^>]*aria-label="torch: ', r'height="20" fill="#32383f"/><text x="6" y="14"'),
    PLOTS_FOLDER: (r"\A<svg ", r'<g class="tips">'),
}


def require_room_for_reports(folder: Path) -> None:
    """Raise BadInput unless a report, whatever it will hold, can be written to `folder`."""
    require_writable(folder)
    require_writable(folder / PLOTS_FOLDER)
    present = (path.name for path in (folder / PLOTS_FOLDER).glob("*.svg"))
    plots = [f"{PLOTS_FOLDER}/{name}" for name in present if _PLOT_NAME.fullmatch(name)]
    require_room(folder, [*(_MARKS.keys() - {PLOTS_FOLDER}), *plots])


def require_room(folder: Path, names: Iterable[str]) -> None:
    """Raise BadInput unless these files can be written in `folder` with nothing lost."""
    names = sorted(names)
    for parent in {(folder / name).parent for name in names}:
        require_writable(parent)
    if taken := [str(folder / name) for name in names if not _is_free(folder, name)]:
        them = "it" if len(taken) == 1 else "them"
        raise BadInput(
            f"The report would overwrite {', '.join(taken)}, which torchwhen did not write. "
            f"Move {them}, or give --out another folder."
        )


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):  # noqa: PTH112 - pathlib's raises where it may not look
        raise BadInput(f"Cannot write to {folder}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write to {folder}: {nearest} is read-only.")


def _is_free(folder: Path, name: str) -> bool:
    path = folder / name
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():  # a report has only plain files
        return False
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(_BYTES_READ)
    except OSError as error:
        raise BadInput(f"Cannot tell whether torchwhen wrote {path}: {error.strerror}.") from None
    marked = all(re.search(mark, text) for mark in _MARKS[name.partition("/")[0]])
    return marked or (name == DATA and _holds_a_matrix(path))


def _holds_a_matrix(path: Path) -> bool:
    """A formatter may have put the keys in another order."""
    try:
        Matrix.model_validate_json(path.read_bytes())
    except ValueError:
        return False
    return True
