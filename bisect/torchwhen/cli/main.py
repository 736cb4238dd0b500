"""The `torchwhen` command."""

import inspect
import io
import signal
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from torchwhen.cli import caching, flags, images, matrix_commands, running, showing
from torchwhen.common.errors import BadInput, TorchwhenError, Unavailable
from torchwhen.common.text import printable

app = typer.Typer(
    help="Find the PyTorch release that broke a script, and the one that fixed it."
    " Start with: torchwhen bisect FILE",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.bisect,
    running.explain,
    matrix_commands.matrix,
    running.run,
    running.shell,
    matrix_commands.report,
    showing.cases,
    showing.releases,
    caching.cache,
    showing.lock,
    images.images,
):
    takes_a_command = "context" in inspect.signature(command).parameters
    app.command(cls=flags.TakesACommand if takes_a_command else None)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"torchwhen {version('torchwhen')}")
        raise typer.Exit


@app.callback()
def _before_the_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


_EXIT_STATUS: dict[type[Exception], int] = {BadInput: 2, Unavailable: running.INCONCLUSIVE}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for ending in (signal.SIGTERM, signal.SIGHUP):  # a cancelled CI job, a closed terminal
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name="torchwhen")
    except (TorchwhenError, OSError) as error:
        print(f"torchwhen: {printable(str(error))}", file=sys.stderr)
        sys.exit(_EXIT_STATUS.get(type(error), 1))
