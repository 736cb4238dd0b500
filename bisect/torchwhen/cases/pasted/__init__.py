"""Text as people paste or save it becomes a plain script. Nothing here ever runs the text."""

from dataclasses import dataclass

from torchwhen.common.errors import BadInput

from . import characters, magics, names, notebooks, reports
from .lines import Line, join, number, parse, require_valid
from .loose import is_inert, stray_output
from .versions import named_release

__all__ = ["Script", "make_script"]


@dataclass(frozen=True)
class Script:
    """Plain Python, what was done to get it, and the torch release that the text blames."""

    source: str
    edits: tuple[str, ...]
    named_release: str | None


def make_script(text: str) -> Script:
    """Make a script of `text`, or raise `BadInput` to say what to change."""
    edits: list[str] = []
    text = characters.trim(text, edits)
    try:
        lines = _code(text, edits)
        lines = magics.make_kernel(lines, edits)
        lines = names.complete(lines, require_valid(lines), edits)
    except RecursionError:
        raise BadInput("The code is nested too deeply to read. Simplify it.") from None
    source = join(lines).strip("\n") + "\n" if edits else text
    if source.endswith("\\\n"):  # it was checked with a blank line for the backslash to join
        source += "\n"
    return Script(source, tuple(dict.fromkeys(edits)), named_release(text))


def _code(text: str, edits: list[str]) -> list[Line]:
    if notebooks.is_notebook(text):
        return notebooks.read(text, edits)
    tree = parse(text)
    if tree is None:
        text = characters.repair(text, edits)
        tree = parse(text)
    if tree and not all(map(is_inert, tree.body)) and not stray_output(tree):
        return number(text)
    lines = reports.read(number(text), edits)
    if not edits:
        edits.append("left out the text around the code")
    return lines
