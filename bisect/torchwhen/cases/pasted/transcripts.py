"""What was typed in a `>>>` or `In [n]:` session, without what came back."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from . import magics
from .flow import dotted
from .lines import Line, dedent, indent, join, logical_end, parse, places, require_valid
from .loose import IMPORT

PROMPT = re.compile(r"\s*(?:>>>(?!>)|In ?\[[\d *]*\]:) ?")
_MORE = re.compile(r"\s*(?:\.{3,}: ?|\.\.\.(?: |$))")
_RAISED = re.compile(r"^[ \t]*(?:Traceback \(|[\w.]*(?:Error|Exception)\b)", re.MULTILINE)
_CRASHED = re.compile(r"segmentation fault|core dumped|abort|floating point exc|bus error", re.I)
_UNDEFINED = re.compile(r"^[ \t]*NameError: (?:global )?name '(\w+)'", re.MULTILINE)
_UNPARSED = re.compile(r"^[ \t]*(Syntax|Indentation)Error:", re.MULTILINE)
# A frame in any file but the session itself, as Python and IPython print them.
_OUTER_FRAME = re.compile(
    r'^[ \t]*(?:File (?!"?<(?:stdin|console|i?python-input))\S|\S+\.py in )', re.MULTILINE
)
_NOT_CODE = re.compile(r"(?:exit|quit)(?:\(\))?|\^[CDZ]|(?:pip|conda) install .*|")


def read(lines: Sequence[Line], edits: list[str]) -> list[Line]:
    """`lines` starts at a prompt."""
    edits.append("took the input lines of a transcript")
    entries: list[tuple[list[Line], str]] = []
    slips: list[Line] = []
    given = [e for e in _entries(lines) if not _NOT_CODE.fullmatch(join(e[0]).strip())]
    for index, (typed, reply) in enumerate(given, 1):
        if index < len(given) and (slip := _slip(typed, reply)) is not None:
            slips += typed[slip:]
            typed, reply = typed[:slip], ""
        entries.append((typed, reply))
    if slips:
        edits.append(f"left out the transcript's typing slips at {places(slips)}")
    failed = [i for i, (_, r) in enumerate(entries) if _RAISED.search(r) or _CRASHED.search(r)]
    survived = set(failed[:-1])
    code: list[Line] = []
    for index, (typed, reply) in enumerate(entries):
        cell = magics.expand(dedent(typed), edits)
        if not cell:
            continue
        if not parse(join(cell)):
            require_valid(cell)
        if " at 0x" not in reply:  # an address would make every run's output differ
            cell = magics.display_last(cell, edits)
        if index in survived and _RAISED.search(reply):
            # The session went on to another failure, and the script must reach that one.
            edits.append("caught the exceptions shown before the transcript's last one")
            handler = ["except Exception as shown:", "    print(type(shown).__name__)"]
            cell = [typed[0].reading("try:"), *indent(cell), *map(typed[-1].reading, handler)]
        code += cell
    return code


def length(lines: Sequence[Line]) -> int:
    """How many of the lines are the session. A script may follow its last reply."""
    last = next(i for i in reversed(range(len(lines))) if PROMPT.match(lines[i].text))
    typed, _ = next(_entries(lines[last:]))
    for at in range(last + len(typed), len(lines)):
        if IMPORT.match(lines[at].text) and not re.search(r"File |\.py\b", lines[at - 1].text):
            return at
    return len(lines)


def _slip(typed: list[Line], reply: str) -> int | None:
    """Where the typing went wrong, if the reply's error is the typist's own and not torch's."""
    if "Error" not in reply or _OUTER_FRAME.search(reply):
        return None
    tree = parse(join(magics.expand(dedent(typed), [])))
    if unparsed := _UNPARSED.search(reply):
        return 0 if not tree or (unparsed[1] == "Indentation" and typed[0].margin) else None
    if not (undefined := _UNDEFINED.search(reply)):
        return None
    for statement in tree.body if tree else []:
        if any(dotted(node) == undefined[1] for node in ast.walk(statement)):
            # The statements of the cell before this one did run.
            return statement.lineno - 1 if parse(join(dedent(typed))) else 0
    # With frames, all the session's own, the slip was in a function typed earlier.
    return 0 if not tree or re.search(r"File |Cell In|<ipython-", reply) else None


def _entries(lines: Sequence[Line]) -> Iterator[tuple[list[Line], str]]:
    """Each input with the text that came back."""
    starts = [(i, m.end()) for i, line in enumerate(lines) if (m := PROMPT.match(line.text))]
    held: list[Line] = []
    for (start, width), (end, _) in zip(starts, [*starts[1:], (len(lines), 0)], strict=True):
        rows = [*held, lines[start].reading(lines[start].text[width:])]
        at = start + 1
        while at < end and (more := _MORE.match(lines[at].text)):
            rows.append(lines[at].reading(lines[at].text[more.end() :]))
            at += 1
        if at == start + 1:
            extra = _unprompted(rows, lines[at:end], lines[start].text[:width])
            rows, at = rows + extra, at + len(extra)
        # Some people type `>>>` before every line, the body of a loop included.
        reply = join(lines[at:end])
        adjacent = end < len(lines) and not reply.strip()
        following = PROMPT.sub("", lines[end].text, count=1) if adjacent else ""
        if _continues(following) and len(rows) < 200 and (held or not parse(join(dedent(rows)))):
            held = rows
            continue
        held = []
        yield rows, reply


def _continues(text: str) -> bool:
    return bool(re.match(r"\s+\S|[)\]}]|(?:else|elif|except|finally)\b", text))


def _unprompted(rows: list[Line], rest: Sequence[Line], prompt: str) -> list[Line]:
    """The input's further lines, where they were copied without a `...` prompt."""
    if "In" in prompt:  # a notebook page lines a cell up after its prompt, or puts it below
        margin = " " * len(prompt) if rows[-1].text.strip() else ""
        cell = takewhile(lambda r: not r.text or r.text.startswith(margin), rest)
        cell = takewhile(lambda r: not r.text.startswith("Out"), cell)
        further = [r.reading(r.text.removeprefix(margin)) for r in cell]
        if join(further).strip() and _parses(rows + further):
            return further
    if _parses(rows):
        return []
    margin = Line(prompt).margin
    whole = rows + [r.reading(r.text.removeprefix(margin)) for r in rest]
    end = logical_end(whole, len(rows) - 1)
    while end < len(whole) and _continues(whole[end].text):
        end = logical_end(whole, end)
    return whole[len(rows) : end] if _parses(whole[:end]) else []


def _parses(rows: list[Line]) -> bool:
    return parse(join(magics.expand(dedent(rows), []))) is not None
