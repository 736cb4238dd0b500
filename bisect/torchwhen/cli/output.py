"""The answer goes to standard output, and progress to standard error."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchwhen.errors import BadInput
from torchwhen.progress import LogProgress, Progress, TerminalProgress

if TYPE_CHECKING:
    from torchwhen.results import Record


def progress() -> Progress:
    return TerminalProgress() if sys.stderr.isatty() else LogProgress()


def check_format(as_json: bool, as_markdown: bool) -> None:
    if as_json and as_markdown:
        raise BadInput("Give --json or --markdown, not both.")


def answer(result: "Record", as_json: bool, text: Callable[[], str]) -> None:
    print(result.to_json() if as_json else text())
