"""The answer goes to standard output, and progress to standard error."""

import sys
from collections.abc import Callable

from torchwhen.common.errors import BadInput
from torchwhen.common.text import printable
from torchwhen.progress import LogProgress, Progress, TerminalProgress
lazy from torchwhen.model.results import Cell, Comparison, Matrix, Verdict
lazy from torchwhen.report import comment, terminal
lazy from torchwhen.report.markdown import matrix_markdown
lazy from torchwhen.report.privacy import redacted

type Result = Verdict | Matrix | Cell | Comparison


def progress() -> Progress:
    return TerminalProgress() if sys.stderr.isatty() else LogProgress()


def answerer(as_json: bool, as_markdown: bool) -> Callable[[Result], None]:
    """Made before the work, so that a clash of formats is not found after it."""
    if as_json and as_markdown:
        raise BadInput("Give --json or --markdown, not both.")
    render = _json if as_json else _markdown if as_markdown else _text

    def answer(result: Result) -> None:
        print(render(redacted(result)), flush=True)

    return answer


def _json(result: Result) -> str:
    # The same data, spelt so that a CI log finds no command in it. No line begins with a colon.
    return result.to_json().replace("##[", r"##\u005b")


def _text(result: Result) -> str:
    if isinstance(result, Verdict):
        return terminal.verdict_text(result)
    if isinstance(result, Comparison):
        return terminal.comparison_text(result)
    return (
        terminal.matrix_text(result) if isinstance(result, Matrix) else terminal.cell_text(result)
    )


def _markdown(result: Result) -> str:
    if isinstance(result, Verdict):
        return printable(comment.verdict_markdown(result))
    if isinstance(result, Comparison):
        return printable(comment.comparison_markdown(result))
    if isinstance(result, Cell):
        return printable(comment.cells_markdown((result,), "outcome"))
    return printable(matrix_markdown(result, plots=False))
