"""Users' text, made to stay text in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from torchwhen.common.text import without_escapes

_SURROGATES = re.compile("[\ud800-\udfff]")
_MARKUP = re.compile(
    r"""
      [\\`*\[\]<|~$]
    | &(?=\#?\w+;)                      # an entity
    | :(?=//) | (?<=www)\.              # a bare address, which would become a link
    | ^[>+=-] | ^\#(?=\#*(?:\ |$))      # the start of a block
    | (?<=\ )\#(?=\#*$)                 # the end of a heading
    | ^:(?=-)                           # the rule under a table's header
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_UNDERSCORES = re.compile("_+")
# GitHub finds mentions, references and emoji after it has parsed the Markdown, so a backslash
# does not stop them. A zero-width space does.
_SHORTCUT = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|(?<![\w:]):(?=[\w+-]+:)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"
# A plain http(s) address, without credentials or anything that could end a link early.
_ADDRESS = re.compile(r"https?://[^\s/?#@\\<>\"`]+(?:[/?#][^\s\\<>\"`]*)?", re.IGNORECASE)


def plain(text: str) -> str:
    """Text that a terminal only shows and UTF-8 can hold. Undecodable bytes become U+FFFD."""
    return _SURROGATES.sub("\ufffd", without_escapes(text))


def one_line(text: str) -> str:
    return " ".join(plain(text.replace("\r", " ")).split())


def inline(text: str) -> str:
    """`text` on one line, literal in a paragraph, heading, list item, link or table cell."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text))
    escaped = _LIST_NUMBER.sub(r"\1\\\2", escaped)
    escaped = _SHORTCUT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escaped)
    return _UNDERSCORES.sub(_underscores, escaped)


def fenced(text: str, language: str = "") -> str:
    """A code block, with no final newline, whose fence is longer than any in `text`."""
    body = plain(text).rstrip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    info = re.sub(r"[^\w+-]", "", language)
    return f"{fence}{info}\n{body}\n{fence}"


def is_web_address(text: str) -> bool:
    return text.isprintable() and _ADDRESS.fullmatch(text) is not None


def link(label: str, address: str) -> str:
    """A link if `address` is http(s). Any other address is shown as text."""
    if not is_web_address(address):
        return inline(address if label == address else f"{label}: {address}")
    target = re.sub(r"[()|]|&(?=#?\w+;)", r"\\\g<0>", address)
    return f"[{inline(label)}]({target})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = ":--") -> str:
    """Of entries that are already escaped. Unpadded, so that one long name lengthens one line."""
    rule = [":--", *[align] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _underscores(run: re.Match[str]) -> str:
    """Inside a word they never mean emphasis."""
    start, end = run.span()
    before, after = run.string[start - 1 : start], run.string[end : end + 1]
    return run[0] if before.isalnum() and after.isalnum() else r"\_" * len(run[0])
