"""A text as a reader meets it: prose, code and output in turn, each with what introduces it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from . import fences
from .lines import LITERAL, Line, dedent, join, number, parse
from .loose import IMPORT, Kind, chunks
from .transcripts import PROMPT

DOCSTRING = "docstring"  # the heading of a passage that is one
_LONGEST_LINE = 2000  # nothing is claimed further along a line than this
_OPENING = 40  # lines, which tell a block of code from one of output
_SHORT_SCRIPT = 100  # lines; in a longer one, comments within functions are about the code
_METADATA = re.compile(r"^#\s*///\s*script\s*\n(?:#.*\n)*?#\s*///", re.MULTILINE)
_MARKDOWN_HEADING = re.compile(r" {0,3}#{1,6} ")


class Role(Enum):
    PROSE = auto()
    COMMENT = auto()  # or the script's docstring
    OUTPUT = auto()
    REPLY = auto()  # output that came back at a prompt
    CODE = auto()  # of the script
    OTHER_CODE = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    role: Role
    text: str
    heading: str = ""
    lead: str = ""  # the line of prose just before it; for a comment, the code that it is about
    after: Role | None = None  # the last code before it: CODE or OTHER_CODE

    @property
    def is_words(self) -> bool:
        return self.role in (Role.PROSE, Role.COMMENT)

    @property
    def is_output(self) -> bool:
        return self.role in (Role.OUTPUT, Role.REPLY)


def passages(text: str, code: Sequence[Line]) -> list[Passage]:
    """`code` is the lines that were taken from `text`. The script's comments come last."""
    taken = {line.number for line in code}
    lines = number(text)
    is_script = all(line.number in taken or not line.text.strip() for line in lines)
    return introduced([] if is_script else _parts(lines, taken), code)


def has_prose(passages: Sequence[Passage]) -> bool:
    """Is it more than a script?"""
    return any(passage.role is not Role.COMMENT for passage in passages)


def introduced(parts: Iterable[tuple[Role, str]], code: Sequence[Line]) -> list[Passage]:
    found: list[Passage] = []
    heading, lead, after = "", "", None
    for role, whole in parts:
        if not whole.strip():
            continue
        if role in (Role.CODE, Role.OTHER_CODE):
            lead, after = "", role
        elif role is Role.PROSE:
            for is_heading, rows in groupby(_clipped(whole).split("\n"), key=_is_heading):
                if text := "\n".join(rows).strip():
                    heading = text.rpartition("\n")[2] if is_heading else heading
                    found.append(Passage(role, text, heading, lead, after))
                    lead = text.rpartition("\n")[2]
        else:
            found.append(Passage(role, _clipped(whole).strip("\n"), heading, lead, after))
            lead = ""
    return [*found, *_comments(join(code))]


def _clipped(text: str) -> str:
    return "\n".join(row[:_LONGEST_LINE].rstrip() for row in text.split("\n"))


def _is_heading(row: str) -> bool:
    return bool(fences.HEADING.fullmatch(row.strip()))


def _parts(lines: list[Line], taken: set[int]) -> Iterator[tuple[Role, str]]:
    for block in fences.blocks(lines):
        fenced = block.language is not None
        if fenced and not any(line.number in taken for line in block.lines):
            yield Role.OTHER_CODE if _is_code(block.lines) else Role.OUTPUT, join(block.lines)
            continue
        prompted = seen_code = False
        for is_code, group in groupby(block.lines, key=lambda line: line.number in taken):
            text = join(list(group))
            if is_code:
                prompted, seen_code = bool(PROMPT.search(text)), True
                yield Role.CODE, text
            elif fenced:
                yield Role.REPLY if prompted else Role.OUTPUT, text
            elif seen_code and not _MARKDOWN_HEADING.match(text):
                # Output stands right under its code, and prose starts a new paragraph.
                shown, _, rest = f"\n{text}".partition("\n\n")
                if prompted and "Traceback (" in shown:
                    shown, rest = text, ""
                yield Role.REPLY if prompted else Role.PROSE, shown
                yield Role.PROSE, rest
            else:
                yield Role.PROSE, text


def _is_code(lines: list[Line]) -> bool:
    text = join(dedent(lines))
    if IMPORT.match(text) or PROMPT.match(text):
        return "Traceback (" not in text
    if parse(text) is None:
        return False
    return any(chunk.kind is Kind.CODE for chunk in chunks(lines[:_OPENING], set(), []))


def _comments(source: str) -> Iterator[Passage]:
    """Each run of comment lines, and each long string that stands alone at the margin."""
    source = _METADATA.sub("", source)
    is_short = source.count("\n") < _SHORT_SCRIPT
    rows: list[str] = []
    about, end = "", 0
    for literal in re.finditer(LITERAL, source):
        start, text = literal.start(), literal[0]
        is_note = text.startswith(('"""', "'''")) and source[start - 1 : start] in ("", "\n")
        if not (is_note or text.startswith("#")):
            continue
        between, end = source[end:start], literal.end()
        if rows and (is_note or between.strip(" \t") != "\n"):
            yield Passage(Role.COMMENT, _clipped("\n".join(rows)), lead=about, after=Role.CODE)
            rows = []
        if not rows:
            about = between.rstrip().rpartition("\n")[2][:_LONGEST_LINE]
        if is_note:
            yield Passage(Role.COMMENT, _clipped(text[3:-3].strip("\n")), heading=DOCSTRING)
        elif is_short or not between.rpartition("\n")[2].startswith((" ", "\t")):
            rows.append(text.lstrip("#").removeprefix(" "))
    if rows:
        yield Passage(Role.COMMENT, _clipped("\n".join(rows)), lead=about, after=Role.CODE)
