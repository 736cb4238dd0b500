"""Fingerprints of the user's files, which tell whether a stored attempt is still good."""

import os
from collections.abc import Iterable
from pathlib import Path

from torchwhen.common.files import fingerprint

Inputs = dict[str, str | None]  # by path; None for a file that was not there

_SYSTEM = {("proc",), ("sys",), ("dev",)}


def named_files(folders: list[Path], literals: list[str]) -> list[Path]:
    """Where a script's literals point. Native code may open them, or it may test for them."""
    paths = (folder / os.path.expanduser(text) for folder in folders for text in literals)  # noqa: PTH111
    return [p for p in paths if p.parts[1:2] not in _SYSTEM and not os.path.isdir(p)]  # noqa: PTH112


def fingerprints(paths: Iterable[Path], started_ns: int) -> Inputs:
    return {str(path): fingerprint(path, started_ns) for path in paths}


def are_unchanged(inputs: Inputs) -> bool:
    return all(fingerprint(Path(path)) == seen for path, seen in inputs.items())
