"""The code cells of a Jupyter notebook, and what its other cells and outputs say."""

import json
import re
from collections.abc import Iterator
from typing import Any

from torchwhen.common.errors import BadInput

from . import characters, magics
from .lines import Line, dedent, join, number, require_valid
from .passages import Passage, Role, introduced

_OPENING = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor)"\s*:')


def is_notebook(text: str) -> bool:
    return bool(_OPENING.match(text))


def read(text: str, edits: list[str]) -> tuple[list[Line], list[Passage]]:
    try:
        cells = json.loads(text)["cells"]
        code = {n: "".join(c["source"]) for n, c in enumerate(cells, 1) if c["cell_type"] == "code"}
        parts = [part for cell in cells for part in _parts(cell)]
    except json.JSONDecodeError as error:
        raise BadInput(
            f"The notebook's JSON is broken at line {error.lineno}: {error.msg}. "
            "Save it again, or paste its code."
        ) from None
    except KeyError, TypeError, AttributeError:
        raise BadInput("This is not a version 4 notebook. Save it again with Jupyter.") from None
    edits.append("took the code cells of a notebook")
    lines: list[Line] = []
    for n, source in code.items():
        source = characters.repair(characters.trim(source, edits), edits)
        cell = magics.expand(dedent(number(source, n)), edits)
        if join(cell).strip():
            require_valid(cell)
            lines += [*magics.display_last(cell, edits), Line("")]
    if not lines:
        raise BadInput("The notebook has no Python code. Add a cell that shows the bug.")
    return lines, introduced(parts, lines)


def _parts(cell: dict[str, Any]) -> Iterator[tuple[Role, str]]:
    yield Role.CODE if cell["cell_type"] == "code" else Role.PROSE, "".join(cell["source"])
    for output in cell.get("outputs") or ():
        if "ename" in output:
            raised = f"{output['ename']}: {output.get('evalue', '')}"
            yield Role.REPLY, f"Traceback (most recent call last):\n{raised}"
        elif output.get("name") != "stderr":
            shown = output.get("text") or output.get("data", {}).get("text/plain", "")
            yield Role.REPLY, "".join(shown)
