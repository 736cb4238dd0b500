"""The code in a `python -c` command."""

import re
import shlex
from collections.abc import Sequence

from .lines import Line, dedent, join, syntax_error

COMMAND = re.compile(
    r"\s*(?:[^$%>\n]{0,80}[$%>] *|!)?(?P<env>(?:\w+=\S* +){0,9})"
    r"[\w./\\:-]{0,200}?\bpy(?:thon[\d.]*)?(?:\.exe)?(?: +-[^c\s](?: \w+)?){0,9} +-c *(?=[\"'])"
)
_QUOTES = "\"'"
_QUOTED = re.compile(r"""(?:"(?:\\[\s\S]|[^"\\])*+"|'[^']*+'|\\['"])++""")


def read(lines: Sequence[Line], start: int, command: re.Match[str]) -> tuple[list[Line], int]:
    """The command's code, and the index of the line after the command."""
    first = lines[start]
    for count in (1, 16, 256, len(lines)):  # most are one line; don't join the rest for those
        if quoted := _QUOTED.match(join(lines[start : start + count]), command.end()):
            break
    else:
        raise syntax_error(first, "the quote after -c is never closed")
    argument = quoted[0].replace("\\\n", "") if quoted[0][0] == '"' else quoted[0]
    rows = shlex.split(argument)[0].split("\n")
    code = dedent([Line(row, first.number + i) for i, row in enumerate(rows)])
    settings = (pair.partition("=") for pair in command["env"].split())
    env = [first.reading(f"os.environ[{k!r}] = {v.strip(_QUOTES)!r}") for k, _, v in settings]
    return env + code, start + quoted[0].count("\n") + 1
