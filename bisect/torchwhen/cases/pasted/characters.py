"""Undo what editors, browsers and chat programs do to characters."""

import ast
import re

from .lines import LITERAL, parse

_SPACES = "\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_DOUBLE, _SINGLE = "\u201c\u201d\u201e", "\u2018\u2019\u201a"
_PLAIN = {
    **dict.fromkeys(_SPACES, " "),
    **dict.fromkeys(_INVISIBLE, ""),
    **dict.fromkeys(_DOUBLE, '"'),
    **dict.fromkeys(_SINGLE, "'"),
    **dict.fromkeys("\u2013\u2212", "-"),
    "\u2026": "...",
}
_ODD = re.compile(
    rf"{LITERAL}"
    rf"|(?P<pair>[{_DOUBLE}][^{_DOUBLE}\"\n]*+[{_DOUBLE}]|[{_SINGLE}][^{_SINGLE}'\n]*+[{_SINGLE}])"
    rf"|(?P<odd>[{''.join(_PLAIN)}])"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def trim(text: str, edits: list[str]) -> str:
    """Unify line ends, and drop the marks that some programs put at the ends of a file or line."""
    text = re.sub(r"\r\r?\n|\r", "\n", text)
    if text.startswith("\ufeff"):
        edits.append("removed a byte-order mark")
        text = text.lstrip("\ufeff")
    if text.rstrip().endswith("\x1a"):
        edits.append("removed a closing Ctrl-Z")
        text = text.rstrip().rstrip("\x1a")
    text, padded = re.subn(r"(?<=[^\0\n])\0++$", "", text, flags=re.MULTILINE)
    if padded:
        edits.append("removed NUL padding")
    return text


def plain_spaces(text: str) -> str:
    """Replace no-break and other typographic spaces, those in strings too."""
    return re.sub(f"[{_SPACES}]", " ", text)


def repair(text: str, edits: list[str]) -> str:
    """Make plain the characters that Python refuses. Strings and comments keep theirs."""
    plain = _ODD.sub(_plain, _COLOUR.sub("", text))
    if plain != text:
        edits.append("replaced typographic or invisible characters")
    return plain


def _plain(match: re.Match[str]) -> str:
    found = match[0]
    if match["pair"]:
        return _PLAIN[found[0]] + found[1:-1] + _PLAIN[found[-1]]
    return _PLAIN[found] if match["odd"] else found


def untab(text: str, edits: list[str]) -> str:
    """Mend a mix of tabs and spaces, provided that a tab's width does not decide the meaning."""
    if "\t" not in text or parse(text):
        return text
    readings = {}
    for width in (8, 4):
        spaced = _expand(text, width)
        if tree := parse(spaced):
            readings[ast.dump(tree)] = spaced
    if len(readings) != 1:
        return text
    edits.append("replaced tabs with spaces")
    return readings.popitem()[1]


def _expand(text: str, width: int) -> str:
    margins = re.compile(rf"{LITERAL}|^(?P<margin>[ \t]+)", re.MULTILINE)
    return margins.sub(lambda m: m[0].expandtabs(width) if m["margin"] else m[0], text)
