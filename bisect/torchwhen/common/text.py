"""Users' files as text, and text that is safe to show."""

import codecs
import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from torchwhen.common.errors import BadInput

MAX_INPUT_BYTES = 5_000_000
LONG_MESSAGE = 40  # characters; a longer one is shown once, and then referred to
_ENCODINGS = {  # by byte-order mark; UTF-32's comes first because it begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s\"<>]+@")
# GitHub's runner obeys `::name::` after a line's leading white space, and `##[name]` anywhere.
# It looks for them with .NET's culture-aware search, which may pass over invisible characters,
# so anything outside ASCII counts as invisible here, and only a visible character stops it.
_UNSEEN = r"[^\x00-\x7f]*+"
_CI_COMMAND = re.compile(
    rf"^[^\n!-~]*+(?=:{_UNSEEN}:{_UNSEEN}[A-Za-z])|#{_UNSEEN}#{_UNSEEN}(?=\[)", re.MULTILINE
)


def read_file(path: Path, limit: int = MAX_INPUT_BYTES) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), limit)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def read_stream(stream: BinaryIO, name: str, limit: int = MAX_INPUT_BYTES) -> str:
    """Decode a file as editors and Windows shells save it."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise BadInput(f"{name} is larger than the limit of {size(limit)}.")
    mark = next(mark for mark in _ENCODINGS if data.startswith(mark))
    try:
        return data.removeprefix(mark).decode(_ENCODINGS[mark])
    except UnicodeDecodeError:
        # Behind a mark, the encoding is certain and only some bytes are damaged.
        encoding = _ENCODINGS[mark] if mark else "windows-1252"
        return data.removeprefix(mark).decode(encoding, errors="replace")


def without_escapes(text: str) -> str:
    """Drop whatever a terminal would obey instead of showing."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Whole lines, fit for a terminal or a public CI log. A backslash breaks the log's commands."""
    return _CI_COMMAND.sub(r"\g<0>\\", without_credentials(without_escapes(text)))


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(typed, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:.0f} s"
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale * 0.9995:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    """The first few, and a count of the others."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def ranges(chosen: Sequence[str], ordered: Sequence[str]) -> str:
    """Releases in few words: neighbours in `ordered` are folded into `1.2.0 to 1.5.1`."""
    wanted = set(chosen)
    runs: list[list[str]] = [[]]
    for release in ordered:
        if release in wanted:
            runs[-1].append(release)
        elif runs[-1]:
            runs.append([])
    return ", ".join(f"{r[0]} to {r[-1]}" if len(r) > 2 else ", ".join(r) for r in runs if r)


def excerpt(text: str, most_lines: int) -> str:
    """Its start, with long lines cut."""
    lines = text.split("\n")
    shown = [line if len(line) <= 300 else f"{line[:300]} [...]" for line in lines[:most_lines]]
    if len(lines) > most_lines + 1:
        shown.append(f"[{plural(len(lines) - most_lines, 'more line')}]")
    return "\n".join(shown)
