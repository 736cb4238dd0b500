"""How the user's files are kept from a run, and what becomes of a write that was refused."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from torchwhen.common.errors import BadInput
from torchwhen.common.files import relative_name
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.running.pytest_runs import summed_up

# overlay: it sees the real files, and its writes go to a layer that is thrown away.
# landlock: it works in a mirror, and the kernel refuses writes anywhere else.
# copy: it works in a mirror that has no link to a real file.
Protection = Literal["overlay", "landlock", "copy"]
BEST_FIRST: tuple[Protection, ...] = ("overlay", "landlock", "copy")

_REFUSAL = {
    "overlay": r"Read-only file system|Invalid cross-device link",
    "landlock": r"Read-only file system|Permission denied|File \S+ cannot be opened",
    "copy": r"Read-only file system",
}
_forbidden: set[tuple[Protection, Path | None]] = set()


class CannotConfine(Exception):
    """This host does not allow the protection that was tried."""


def best_for(job: Job) -> Protection:
    if job.runner == "docker":  # its mounts are read-only
        return "copy"
    first = os.environ.get("TORCHWHEN_PROTECTION") or BEST_FIRST[0]
    if first not in BEST_FIRST:
        raise BadInput(f"TORCHWHEN_PROTECTION takes {', '.join(BEST_FIRST)}, not {first!r}.")
    kinds = BEST_FIRST[BEST_FIRST.index(first) :]
    return next(kind for kind in kinds if (kind, job.case.folder) not in _forbidden)


def require_confined(ended: Mapping[str, object], kind: Protection, job: Job) -> None:
    """`ended` is the supervisor's answer. A kind that the host forbids is not tried again."""
    if "cannot_confine" in ended:
        _forbidden.add((kind, job.case.folder))
        raise CannotConfine


def excused(attempt: Attempt, kind: Protection, refused: list[str]) -> Attempt:
    """A failure that comes of a refused write says nothing about torch."""
    if attempt.tests:
        parts = {name: excused(test, kind, refused) for name, test in attempt.tests.items()}
        return attempt if parts == attempt.tests else summed_up(attempt, parts)
    if attempt.outcome not in ("error", "wrong"):
        return attempt
    said = f"{attempt.message}\n{attempt.stderr[-2000:]}"
    named = [path for path in refused if Path(path).name in attempt.message]
    if not named and not re.search(_REFUSAL[kind], said if refused else attempt.message or said):
        return attempt
    path = next(map(relative_name, named or refused[::-1]), None)
    what = f"it writes to {path}" if path else f"a write was refused ({attempt.detail})"
    reason = f"{what}, which torchwhen protects; --writable PATH lets a script change a path"
    return replace(Attempt("unavailable", reason), stdout=attempt.stdout, stderr=attempt.stderr)
