"""A matrix's headline, kept between two comments in a Markdown file."""

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path

lazy from markdown_it import MarkdownIt

from torchwhen.common.errors import BadInput
from torchwhen.common.report_files import END, START
from torchwhen.common.text import MAX_INPUT_BYTES, size
from torchwhen.model.results import Matrix
from torchwhen.report.writing import write_whole
lazy from torchwhen.report.headline import headline_markdown
lazy from torchwhen.report.privacy import redacted

_MARKER = re.compile(r"\s*<!--\s*torchwhen\s*:\s*(start|end)\s*-->\s*", re.IGNORECASE)
_AFTER_A_LINE = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")
# The block is ASCII, so any other file can be read as Latin-1, which gives back every byte.
_ENCODINGS = {
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "latin-1",
    b"": "latin-1",
}


@dataclass(frozen=True)
class _Readme:
    target: Path  # with links followed, so that a link stays one
    status: os.stat_result
    bom: bytes
    before: list[str]  # the lines up to and with the first marker
    after: list[str]  # from the second marker on

    def around(self, block: str) -> bytes:
        marker = self.before[-1]
        indent, ending = marker[: marker.index("<")], marker[len(marker.rstrip("\r\n")) :]
        lines = ["", *block.encode("ascii", "xmlcharrefreplace").decode().splitlines(), ""]
        between = [(line and indent + line) + ending for line in lines]
        text = "".join([*self.before, *between, *self.after])
        return self.bom + text.encode(_ENCODINGS[self.bom])


def require_markers(path: Path) -> None:
    """Raise BadInput unless `update_readme` could write there."""
    _read(path)


def update_readme(matrix: Matrix, path: Path) -> None:
    """Replace what is between the markers, and keep every other byte."""
    block = headline_markdown(redacted(matrix))
    readme = _read(path)
    write_whole(readme.target, readme.around(block), like=readme.status)


def _read(path: Path) -> _Readme:
    try:
        status, target = path.stat(), path.resolve()
        if not target.is_file():
            raise BadInput(f"{path} is not a file.")
        if status.st_size > MAX_INPUT_BYTES:
            raise BadInput(f"{path} is larger than the limit of {size(MAX_INPUT_BYTES)}.")
        data = target.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if not (os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
        raise BadInput(f"Cannot update {path}: it or its folder is read-only.")
    bom = next(mark for mark in _ENCODINGS if data.startswith(mark))
    try:
        lines = _AFTER_A_LINE.split(data.removeprefix(bom).decode(_ENCODINGS[bom]))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} begins as UTF-16 but is damaged: {error.reason}.") from None
    start, end = _markers(lines, path)
    return _Readme(target, status, bom, lines[: start + 1], lines[end:])


def _markers(lines: list[str], path: Path) -> tuple[int, int]:
    """Their line numbers, from 0. Markers in a code block are only an example."""
    tokens = MarkdownIt("commonmark").disable("inline").parse("".join(lines))
    code = {n for t in tokens if t.map and t.type in ("fence", "code_block") for n in range(*t.map)}
    found = {
        number: marker[1].lower()
        for number, line in enumerate(lines)
        if number not in code and (marker := _MARKER.fullmatch(line))
    }
    if list(found.values()) != ["start", "end"]:
        seen = ", ".join(f"{kind} on line {n + 1}" for n, kind in list(found.items())[:6])
        raise BadInput(
            f"{path} needs the line {START} and, below it, the line {END}, once each and outside"
            f" any code block. It has {seen or 'neither'}."
        )
    start, end = found
    return start, end
