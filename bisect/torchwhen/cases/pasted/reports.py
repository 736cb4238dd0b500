"""Find the pieces of code in a report, each with the words that introduce it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from torchwhen.common.errors import BadInput

from . import fences, magics, transcripts
from .choose import Piece, choose
from .lines import Line, dedent, join, listed, parse, place, places, require_valid, syntax_error
from .loose import IMPORT, Chunk, Kind, chunks, is_inert, is_value, stray_output

_PYTHON = re.compile(r"i?py\w*|")
_OTHER_LANGUAGE = re.compile(r"^#include|^diff --git|^@@ |\w::\w[^\n]{0,200}[;{]$", re.MULTILINE)
_FAILURE = re.compile(r"Traceback \(|Segmentation fault|core dumped|^[\w.]*Error: ", re.MULTILINE)
_CALLS_TORCH = re.compile(
    r"\b(?:torch|nn|F)\.(?!Size\(|return_types|device\()[\w.]+\(|\.backward\("
)
_FRAME = re.compile(r"File [\"~/<]|-> \d|Traceback|Warning: |\.py\b.*:\d")
_CODE = (Kind.CODE, Kind.COMMAND, Kind.BROKEN)


def read(lines: list[Line], edits: list[str]) -> list[Line]:
    pieces = _pieces(lines, edits)
    if not pieces:  # the last resort is lines that are inline code from end to end
        bare = [
            line.reading(re.sub(r"^`+(?=[^`]{8})|(?<=[^`])`+$", "", line.text)) for line in lines
        ]
        pieces = _pieces(bare, edits) if bare != lines else []
    if not pieces:
        raise BadInput(
            "There is no Python code in the text. Give a script, or a report with the "
            "reproducer between ``` fences."
        )
    return choose(pieces, edits)


def _pieces(lines: list[Line], edits: list[str]) -> list[Piece]:
    known: set[str] = set()
    pieces: list[Piece] = []
    doubtful: set[Piece] = set()
    text: list[Line] = []
    for block in fences.blocks(lines):
        if block.language is None:
            pieces += _read(block.lines, known, fenced=False)
            text += block.lines
        elif not _OTHER_LANGUAGE.search(fences.outside_strings(block.lines)):
            # Tags are often wrong, so any block counts that has an import, a prompt or a command.
            found = _read(block.lines, known, fenced=True)
            is_their_output = not found and pieces and pieces[-1] not in doubtful
            if is_their_output and _FAILURE.search(join(block.lines)):
                pieces[-1] = replace(pieces[-1], fails=True)
            if not (_PYTHON.fullmatch(block.language) or IMPORT.search(join(block.lines))):
                doubtful.update(p for p in found if p.origin == "fenced block" and not _is_step(p))
            pieces += found
    if any(piece.fenced and not piece.error and piece not in doubtful for piece in pieces):
        # An author who fences code means other lines as prose, unless they are clearly set apart.
        doubtful.update(p for p in pieces if not p.fenced and (p.error or not _set_apart(p)))
    if left := [place(piece.lines) for piece in pieces if piece in doubtful and not piece.error]:
        edits.append(f"left out the code at {listed(left)}")
    return list(_introduced([piece for piece in pieces if piece not in doubtful], text))


def _is_step(piece: Piece) -> bool:
    """Valid Python that calls torch is Python, whatever its fence is tagged."""
    return not piece.error and bool(_CALLS_TORCH.search(join(piece.lines)))


def _set_apart(piece: Piece) -> bool:
    return piece.origin != "stretch of text" or bool(IMPORT.search(join(piece.lines)))


def _read(lines: list[Line], known: set[str], *, fenced: bool) -> list[Piece]:
    rows = fences.outside_strings(lines).split("\n")
    prompts = (i for i, row in enumerate(rows) if transcripts.PROMPT.match(row))
    prompt = next((i for i in prompts if transcripts.PROMPT.match(lines[i].text)), len(lines))
    pieces = _plain(lines[:prompt], known, fenced=fenced)
    if prompt < len(lines):
        edits: list[str] = []
        end = prompt + transcripts.length(lines[prompt:])
        try:
            if code := transcripts.read(lines[prompt:end], edits):
                pieces.append(Piece(code, "transcript", tuple(edits)))
        except BadInput as error:
            pieces.append(Piece(lines[prompt:end], "transcript", error=error))
        pieces += _plain(lines[end:], known, fenced=fenced)
    fails = bool(_FAILURE.search("\n".join(rows[0 if fenced else prompt :])))
    return [
        replace(piece, fenced=fenced, fails=fails and (fenced or piece.origin == "transcript"))
        for piece in pieces
    ]


def _plain(lines: list[Line], known: set[str], *, fenced: bool) -> list[Piece]:
    try:
        return list(_unprompted(lines, known, fenced=fenced))
    except BadInput as error:
        return [Piece(lines, "command", error=error)]


def _unprompted(lines: list[Line], known: set[str], *, fenced: bool) -> Iterator[Piece]:
    edits: list[str] = []
    parts = list(chunks(lines, known, edits))
    code = dedent(lines)
    tree = parse(join(code))
    if tree and not all(map(is_inert, tree.body)) and not stray_output(tree):
        if not fenced:
            yield Piece(code, "indented block")
        elif any(part.kind is Kind.CODE for part in parts):
            yield Piece(code, "fenced block")
        return
    if fenced and _is_log(parts):
        parts = [part for part in parts if part.kind is Kind.COMMAND]
    is_report = _is_report(parts)
    for part in parts:
        if part.kind is Kind.COMMAND:
            yield _checked(Piece(list(part.lines), "command"))
    for run in _runs(parts, split=is_report and not fenced):
        yield _piece(run, fenced=fenced, strict=not is_report, edits=tuple(dict.fromkeys(edits)))


def _is_log(parts: Sequence[Chunk]) -> bool:
    """Does a block that opens with something else only quote code, as a traceback does?"""
    said = [part for part in parts if part.kind is not Kind.COMMENT]
    if not said or said[0].kind in _CODE or any(IMPORT.search(join(p.lines)) for p in said):
        return False
    before = takewhile(lambda part: not _FRAME.search(join(part.lines)), said)
    return not any(p.kind is Kind.CODE and _CALLS_TORCH.search(join(p.lines)) for p in before)


def _is_report(parts: Sequence[Chunk]) -> bool:
    """Without a sign of prose, the text is a script, and a line that is not code is a typo."""
    said = [part for part in parts if part.kind is not Kind.COMMENT]
    if said and said[0].kind is Kind.UNCLEAR:
        opening = said[0].lines[0].text
        wordy = len(opening.split()) > 4 or opening.rstrip().endswith(":")
        if wordy and not opening.startswith(('"', "'")):  # a damaged docstring is not prose
            return True
    prose = [part.lines[0].text.rstrip() for part in said if part.kind is Kind.PROSE]
    if len(prose) == 1 and said[0].kind in _CODE and said[-1].kind in _CODE:
        return prose[0].endswith(":")  # otherwise it is a comment that lost its `#`
    return bool(prose)


def _runs(parts: Sequence[Chunk], *, split: bool) -> Iterator[list[Chunk]]:
    """Group the chunks that hold code; with `split`, prose ends a group."""
    run: list[Chunk] = []
    for index, part in enumerate(parts):
        # A stray line with code right above and below it is a typo, not a paragraph.
        around = [p.kind for p in parts[max(index - 1, 0) : index + 2]]
        typo = around == [Kind.CODE, Kind.UNCLEAR, Kind.CODE] and not part.lines[0].text.endswith(
            ":"
        )
        if typo and len(part.lines[0].text.split()) < 4:
            part = replace(part, kind=Kind.BROKEN)
        if split and part.kind in (Kind.PROSE, Kind.UNCLEAR):
            if any(p.kind in (Kind.CODE, Kind.BROKEN) for p in run):
                yield run
            run = []
        else:
            run.append(part)
    if any(p.kind in (Kind.CODE, Kind.BROKEN) for p in run):
        yield run


def _piece(run: list[Chunk], *, fenced: bool, strict: bool, edits: tuple[str, ...]) -> Piece:
    margin = next(part.margin for part in run if part.kind in (Kind.CODE, Kind.BROKEN))
    origin = "fenced block" if fenced else "indented block" if margin else "stretch of text"
    code: list[Line] = []
    comments: list[Line] = []
    error, after_output = None, False
    displayed: list[str] = []
    left_out = [part for part in run if part.kind not in (*_CODE, Kind.COMMENT)]
    for part, following in zip(run, [*run[1:], None], strict=True):
        if part.kind is Kind.CODE and following and is_value(following):
            part = replace(part, lines=magics.display_last(list(part.lines), displayed))
        if part.kind is Kind.COMMENT:
            comments += [row.reading(row.text.strip()) for row in part.lines]
        elif part.kind in (Kind.CODE, Kind.BROKEN):
            if part.kind is Kind.BROKEN and after_output and not IMPORT.match(join(part.lines)):
                left_out.append(part)  # more of the output
                continue
            if part.margin.expandtabs(4) != margin.expandtabs(4) and part.lines:
                error = error or syntax_error(part.lines[0], "unexpected indentation")
            code += [*comments, *part.lines]
            comments, after_output = [], False
        elif part.kind in (Kind.UNCLEAR, Kind.PROSE) and strict and not after_output:
            error = error or syntax_error(part.lines[0])
        elif part.kind is Kind.OUTPUT:
            after_output |= bool(re.search(r"Error\b|Traceback|^\$ python", part.lines[0].text))
    edits = (*edits, *displayed)
    # A line that was wrongly taken for output must not vanish unseen.
    if left := [row for part in left_out for row in part.lines]:
        edits = (*edits, f"left out the output and prose at {places(left)}")
    piece = _checked(
        Piece(code or [Line("", run[0].lines[0].number if run[0].lines else 0)], origin, edits)
    )
    return replace(piece, error=piece.error or error)


def _checked(piece: Piece) -> Piece:
    try:
        require_valid(piece.lines)
    except BadInput as error:
        return replace(piece, error=error)
    return piece


def _introduced(pieces: list[Piece], text: list[Line]) -> Iterator[Piece]:
    """Give each piece the heading that it is under, and the line of prose before it."""
    at, heading = 0, ""
    for piece in sorted(pieces, key=lambda piece: piece.lines[0].number):
        code = [line.number for line in piece.lines if line.text.strip()[:1] not in ("", "#")]
        if not code:
            continue
        lead = ""
        while at < len(text) and text[at].number < code[0]:
            row, at = text[at].text.strip()[-300:], at + 1
            lead = row or lead
            heading = row if fences.HEADING.fullmatch(row) else heading
        while at < len(text) and text[at].number <= code[-1]:
            at += 1
        yield replace(piece, heading=heading, lead=lead)
