"""Text as people paste or save it becomes a plain script. Nothing here ever runs the text."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchwhen.common.errors import BadInput
from torchwhen.model.claims import Claims, QuotedError

from . import characters, magics, names, notebooks, reports
from .launch_line import Launch, read_launch
from .lines import Line, join, number, parse, require_valid
from .loose import is_inert, stray_output
from .passages import Passage, has_prose, passages
from .quoted_errors import quoted_failure, quoted_warning
from .shown_outputs import shown_outputs, symptom
from .versions import named_python, named_versions

__all__ = ["Script", "make_script"]


@dataclass(frozen=True)
class Script:
    """Plain Python, what was done to get it, and what the text says about it."""

    source: str
    edits: tuple[str, ...]
    claims: Claims
    launch: Launch


def make_script(text: str) -> Script:
    """Make a script of `text`, or raise `BadInput` to say what to change."""
    edits: list[str] = []
    text = characters.trim(text, edits)
    try:
        lines, said = _read(text, edits)
        lines = magics.make_kernel(lines, edits)
        tree = require_valid(lines)
        warning = quoted_warning(said)
        claims = _claims(said, tree, warning)
        is_report = has_prose(said) or bool(claims.error or claims.bad)
        launch = read_launch(said, join(lines), is_report=is_report)
        if claims.symptom == "wrong-value":
            lines = magics.display_results(lines, tree, edits)
            tree = require_valid(lines)
        settings = _settings(launch, warning if claims.error is warning else None, edits)
        lines = names.complete(lines, tree, edits, settings)
    except RecursionError:
        raise BadInput("The code is nested too deeply to read. Simplify it.") from None
    source = join(lines).strip("\n") + "\n" if edits else text
    if source.endswith("\\\n"):  # it was checked with a blank line for the backslash to join
        source += "\n"
    return Script(source, tuple(dict.fromkeys(edits)), claims, launch)


def _read(text: str, edits: list[str]) -> tuple[list[Line], list[Passage]]:
    """The code, and all that is said and shown around it."""
    if notebooks.is_notebook(text):
        return notebooks.read(text, edits)
    tree = parse(text)
    if tree is None:
        text = characters.repair(text, edits)
        tree = parse(text)
    lines = number(text)
    if not tree or all(map(is_inert, tree.body)) or stray_output(tree):
        lines = reports.read(lines, edits)
        if not edits:
            edits.append("left out the text around the code")
    return lines, passages(text, lines)


def _claims(said: Sequence[Passage], tree: ast.Module, warning: QuotedError | None) -> Claims:
    quote = quoted_failure(said, tree)
    versions = named_versions(said, quote.lead if quote else "")
    named = Claims(None, versions.bad, versions.good, versions.unsure, named_python(said))
    if quote and quote.is_exact:
        return replace(named, error=quote.error)
    wrong, expected = shown_outputs(said, versions.bad)
    complaint = symptom(said) or ("wrong-value" if wrong and expected else None)
    # A report of a wrong value or a slow-down may well say that something else raises or hangs.
    if warning or (quote and not complaint):
        return replace(named, error=warning or (quote.error if quote else None))
    return replace(named, wrong_output=wrong, expected_output=expected, symptom=complaint)


def _settings(launch: Launch, warning: QuotedError | None, edits: list[str]) -> list[str]:
    """Statements that make the script run as the report ran it, and fail as it complains."""
    code = []
    for name, value in launch.variables:
        edits.append(f"set {name}, as the report's command does")
        code += ["import os", f"os.environ[{name!r}] = {value!r}"]
    if warning:
        edits.append(f"made the report's {warning.type} an error")
        opening = re.sub(r"[^\w ]", ".", warning.message[:40])  # as a regular expression
        code += ["import warnings", f"warnings.filterwarnings('error', {opening!r})"]
    return code
