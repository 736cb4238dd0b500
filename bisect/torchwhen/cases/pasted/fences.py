"""Split a Markdown report into its fenced blocks and the text between them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

lazy from markdown_it import MarkdownIt

from .lines import LITERAL, Line, join

HEADING = re.compile(
    r"#+ ?\w.*|#+ \S .*|\*\*.*\*\*:?|To Reproduce|Expected behaviou?r|Environment|Versions"
    r"|Additional context"
)
_FENCE = re.compile(r"^[ \t>]*+(?:[-*] |\d+\. )?(?:```|~~~)|<pre\b", re.MULTILINE)
_QUOTE = re.compile(r"^ {0,3}(?:>(?: |$))+")
_COMMENT = re.compile(r"^ {0,3}<!--[\s\S]*?(?:-->|\Z)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    lines: list[Line]
    language: str | None = None  # None between fences; "" for a fence that names none


def outside_strings(lines: Sequence[Line]) -> str:
    """The text with docstrings emptied, line for line: a fence or a prompt in one is not real."""
    return re.sub(LITERAL, lambda m: m[0][0] + "\n" * m[0].count("\n"), join(lines))


def blocks(lines: list[Line]) -> Iterator[Block]:
    rows = _COMMENT.sub(lambda m: "\n" * m[0].count("\n"), join(lines)).split("\n")
    lines = [line.reading(row) for line, row in zip(lines, rows, strict=True)]
    if not _FENCE.search(outside_strings(lines)):
        yield _between(lines)
        return
    lines = [row for line in lines for row in _own_lines(line)]
    # Without these rules, fences also count right under <details> and at any depth.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "code", "reference"])
    done = 0
    for token in parser.parse(join(lines) + "\n"):
        if token.type == "fence" and token.map:
            start, end = token.map
            yield _between(lines[done:start])
            body = zip(lines[start + 1 : end], token.content.split("\n")[:-1], strict=False)
            language = re.match(r"[\w+]*", token.info.strip(" {.").lower())
            yield Block(
                [line.reading(text) for line, text in body], language[0] if language else ""
            )
            done = end
    yield _between(lines[done:])


def _between(lines: list[Line]) -> Block:
    return Block([line.reading(_QUOTE.sub("", line.text)) for line in lines])


def _own_lines(line: Line) -> list[Line]:
    """People type code on a fence's own line, where Markdown would lose it."""
    text = line.text
    if "<pre" in text or "</pre>" in text:
        text = re.sub(r"<pre\b[^<>]*>(?:<code[^<>]*>)?|(?:</code>)?</pre>", "\n```\n", text)
    elif text.count("```") == 1:
        text = re.sub(r"^( *```) ?(?=(?:import|from) \w|[\w.]+(?:\(| = )|>>> )", r"\1\n", text)
        text = re.sub(r"(?<=[\w)\]:])```(?=(?:python|py)? *$)", "\n```", text)
    return [line] if text == line.text else [line.reading(row) for row in text.split("\n")]
