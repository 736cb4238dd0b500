"""Lines of code that remember where they were pasted, so that messages can point there."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from torchwhen.common.errors import BadInput

# A comment or a string. An unclosed one runs to its natural end, which keeps scanning linear.
LITERAL = (
    r"#[^\n]*"
    r'|"""(?:\\[\s\S]|[^\\])*?(?:"""|\\?\Z)'
    r"|'''(?:\\[\s\S]|[^\\])*?(?:'''|\\?\Z)"
    r'|"(?:\\[\s\S]|[^"\\\n])*+"?'
    r"|'(?:\\[\s\S]|[^'\\\n])*+'?"
)
_TOKEN = re.compile(r"""\\.|#.*|\"\"\"|'''|"(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|[()\[\]{}]""")


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    number: int = 0
    cell: int = 0  # of a notebook, from 1
    timer: str = ""  # the magic that timed this line

    def reading(self, text: str) -> Line:
        return replace(self, text=text)

    @property
    def margin(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip())]


def number(text: str, cell: int = 0) -> list[Line]:
    return [Line(row, n, cell) for n, row in enumerate(text.split("\n"), 1)]


def join(lines: Sequence[Line]) -> str:
    return "\n".join(line.text for line in lines)


def place(lines: Sequence[Line]) -> str:
    """Where these lines were: "line 3", "lines 3-7" or "cell 2, line 1"."""
    numbers = [line.number for line in lines if line.text.strip()] or [lines[0].number]
    first, last = numbers[0], numbers[-1]
    cell = f"cell {lines[0].cell}, " if lines[0].cell else ""
    return cell + (f"line {first}" if first == last else f"lines {first}-{last}")


def places(lines: Sequence[Line]) -> str:
    """Where scattered lines were: "line 3; lines 7-9"."""
    ordered = enumerate(sorted(lines, key=lambda line: line.number))
    runs = groupby(ordered, key=lambda pair: pair[1].number - pair[0])
    return listed([place([line for _, line in run]) for _, run in runs])


def listed(spots: Sequence[str]) -> str:
    return "; ".join(spots[:8]) + ("; ..." if len(spots) > 8 else "")


def _attempt(source: str, *, whole: bool = False) -> ast.Module | SyntaxError:
    with warnings.catch_warnings(action="ignore"):
        try:
            if whole:  # a misplaced `return` and the like get past the parser
                compile(source + "\n", "<pasted>", "exec", dont_inherit=True)
            return ast.parse(source + "\n")
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "too deeply nested")


def parse(source: str) -> ast.Module | None:
    result = _attempt(source)
    return result if isinstance(result, ast.Module) else None


def require_valid(lines: Sequence[Line]) -> ast.Module:
    result = _attempt(join(lines), whole=True)
    if isinstance(result, ast.Module):
        return result
    line = lines[min(result.lineno or 1, len(lines)) - 1]
    reason = re.sub(r" \(detected at line \d+\)| on line \d+", "", result.msg).rstrip(".?")
    raise syntax_error(line, reason)


def syntax_error(line: Line, reason: str = "invalid syntax") -> BadInput:
    return BadInput(
        f"There is a syntax error at {place([line])}: {reason}.\n"
        f"    {line.text.strip()[:200]}\n"
        "Correct that line, or remove it if it is not code."
    )


def _continued(lines: Sequence[Line], start: int) -> Iterator[tuple[bool, bool]]:
    """For each line from `start`: is a statement still open after it, and is a string?"""
    depth, quote = 0, ""
    for index in range(start, len(lines)):
        text, at, comment = lines[index].text, 0, False
        while match := (re.compile(rf"\\.|{quote}") if quote else _TOKEN).search(text, at):
            token, at = match[0], match.end()
            if token in ('"""', "'''"):
                quote = "" if quote else token
            depth += (token in "([{") - (token in ")]}")
            comment = token[0] == "#"
        depth = max(depth, 0)
        yield bool(depth or quote or (text.endswith("\\") and not comment)), bool(quote)


def logical_end(lines: Sequence[Line], start: int) -> int:
    """The index after the line that closes the brackets and strings opened at `start`."""
    states = enumerate(_continued(lines, start), start + 1)
    return next((end for end, (is_open, _) in states if not is_open), len(lines))


def indent(lines: Sequence[Line]) -> list[Line]:
    """Indent by one level, leaving the insides of strings as they are."""
    in_string = [False, *(inside for _, inside in _continued(lines, 0))]
    return [
        line if inside or not line.text else line.reading("    " + line.text)
        for line, inside in zip(lines, in_string, strict=False)
    ]


def dedent(lines: Sequence[Line]) -> list[Line]:
    """Remove the first statement's margin from every line that has it."""
    code = (line for line in lines if line.text.strip()[:1] not in ("", "#"))
    margin = next(code, Line("")).margin
    return [line.reading(line.text.removeprefix(margin)) if margin else line for line in lines]
