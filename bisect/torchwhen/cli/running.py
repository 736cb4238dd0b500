"""The commands that run one case: bisect, explain and run."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.common.text import printable
lazy from torchwhen import api
lazy from torchwhen.analysis.verdicts import Stopped
lazy from torchwhen.cases.lookup import find_case
lazy from torchwhen.cases.making import make_case
lazy from torchwhen.model.results import Verdict
lazy from torchwhen.workflows.defaults import read_defaults
lazy from torchwhen.workflows.request import read_one_case
lazy from torchwhen.workflows.session import open_session
lazy from torchwhen.workflows.single import open_shell, run_case

INCONCLUSIVE = 3
_EXIT_STATUS = {"found": 0, "inconclusive": INCONCLUSIVE, "no-change": 4}

Case = Annotated[str | None, typer.Argument(help="A case's name, a file, or - for standard input.")]
Good = Annotated[str | None, flags.flag("--good", "V", "It passes on this release.")]
Bad = Annotated[str | None, flags.flag("--bad", "V", "It fails on this release.")]
Releases = Annotated[list[str], flags.flag("--release", "V", "Run on this release; repeatable.")]


@flags.with_options
def bisect(
    context: typer.Context,
    case: Case = None,
    good: Good = None,
    bad: Bad = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Find the release that broke a script, and the one that fixed it.

    \b
    Examples:
      torchwhen bisect report.md
      torchwhen bisect train.py --good 1.10 --bad 2.1 -- --epochs 1
      torchwhen bisect train.py --good 1.10 --bad 2.1 --number 'loss ([0-9.]+)'
      torchwhen bisect --with . -- pytest

    Exit status: 0 found, 2 bad input, 3 inconclusive, 4 no change.
    """
    answer = output.answerer(as_json, as_markdown)
    _conclude(
        answer, api.bisect, case, command=flags.command(context), good=good, bad=bad, **options
    )


@flags.with_options
def explain(
    context: typer.Context,
    case: Case = None,
    good: Good = None,
    bad: Bad = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Find the release, and then the call to blame, a reproducer and workarounds.

    \b
    Examples:
      torchwhen explain train.py
      torchwhen explain report.md --good 2.0 --bad 2.1 --out upstream

    Exit status: as for bisect.
    """
    answer, given = output.answerer(as_json, as_markdown), {"good": good, "bad": bad, "out": out}
    _conclude(answer, api.explain, case, command=flags.command(context), **given, **options)


def _conclude(
    answer: Callable[[Verdict], None],
    search: Callable[..., Verdict],
    case: str | None,
    **options: Any,
) -> None:
    try:
        verdict = search(case, progress=output.progress(), **options)
    except KeyboardInterrupt as stop:
        if isinstance(stop, Stopped):
            answer(stop.verdict)
        raise
    answer(verdict)
    raise typer.Exit(_EXIT_STATUS[verdict.status])


@flags.with_options
def run(
    context: typer.Context,
    releases: Releases,
    case: Case = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Run a script on a release and show its whole output, or on several and compare them.

    \b
    Examples:
      torchwhen run bug.py --release 2.1.0
      torchwhen run bug.py --release 2.0.1 --release 2.1.0

    Exit status: 0 if it ran, whatever the outcome; 3 if it could not.
    """

    def show(release: str, stdout: Path, stderr: Path) -> None:
        if releases[1:]:
            print(f"On {release}:", file=sys.stderr)
        to_stdout = sys.stderr if as_json or as_markdown else sys.stdout
        for path, stream in ((stdout, to_stdout), (stderr, sys.stderr)):
            with path.open(encoding="utf-8", errors="replace") as transcript:
                # In whole lines, so that a CI log's command is never split in two.
                while text := transcript.read(1 << 20) + transcript.readline(1 << 20):
                    stream.write(printable(text).removesuffix("\n") + "\n")
            stream.flush()

    answer = output.answerer(as_json, as_markdown)
    found, chosen = read_one_case("run", case, flags.command(context), options)
    with open_session(chosen, output.progress()) as session:
        result = run_case(session, found, releases, show)
    for cell in result.cells:
        if cell.outcome in ("crash", "timeout", "oom"):
            sys.stderr.write(printable(cell.stack))
    answer(result if releases[1:] else result.cells[0])
    raise typer.Exit(0 if all(cell.attempts for cell in result.cells) else INCONCLUSIVE)


@flags.with_options
def shell(
    context: typer.Context,
    release: Annotated[str, flags.flag("--release", "V", "Use this release's environment.")],
    case: Case = None,
    **options: Any,
) -> None:
    """Open a shell in a release's environment, or run a command there.

    With a file, its packages are installed, and $SCRIPT is its script.

    \b
    Examples:
      torchwhen shell --release 1.13 -- python
      torchwhen shell --release 1.13 bug.py -- python -m pdb bug.py

    Exit status: the command's own.
    """
    chosen = read_defaults().filling_in(options, "shell")
    found = find_case(case) if case else make_case("import torch\n", "shell", "shell", Path.cwd())
    with open_session(chosen, output.progress()) as session:
        status = open_shell(session, found, release, flags.command(context) or ())
    raise typer.Exit(status)
