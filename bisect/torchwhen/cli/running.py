"""The commands that run scripts: bisect, matrix and run."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.text import printable

DEFAULT_OUT = Path("torchwhen-report")
INCONCLUSIVE = 3
_EXIT_STATUS = {"found": 0, "inconclusive": INCONCLUSIVE, "no-change": 4}

Case = Annotated[str, typer.Argument(help="A case's name, a file, or - for standard input.")]
Cases = Annotated[list[str] | None, typer.Argument(help="Cases, files or folders.")]


def bisect(
    context: typer.Context,
    case: Case,
    good: flags.Good = None,
    bad: flags.Bad = None,
    match: flags.Match = None,
    metric: flags.Metric = None,
    config: flags.Config = None,
    device: flags.Device = None,
    cuda: flags.Cuda = None,
    variant: flags.Variant = None,
    build: flags.Build = None,
    source: flags.Source = None,
    requirements: flags.With = None,
    env: flags.Env = None,
    timeout: flags.Timeout = None,
    threads: flags.Threads = None,
    threshold: flags.Threshold = None,
    jobs: flags.Jobs = None,
    fresh: flags.Fresh = False,
    offline: flags.Offline = False,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
) -> None:
    """Find the release that broke a script, and the one that fixed it.

    Exit status: 0 found, 2 bad input, 3 inconclusive, 4 no change.
    """
    from torchwhen import api

    verdict = api.bisect(case, good=good, bad=bad, progress=output.progress(), **_options(context))
    if as_markdown:
        from torchwhen.report.comment import verdict_markdown

        print(verdict_markdown(verdict))
    else:
        output.answer(verdict, as_json, verdict.__str__)
    raise typer.Exit(_EXIT_STATUS[verdict.status])


def matrix(
    context: typer.Context,
    cases: Cases = None,
    releases: flags.Releases = None,
    out: flags.Out = None,
    no_bisect: Annotated[bool, typer.Option("--no-bisect", help="Run only the grid.")] = False,
    config: flags.Config = None,
    device: flags.Device = None,
    cuda: flags.Cuda = None,
    variant: flags.Variant = None,
    build: flags.Build = None,
    source: flags.Source = None,
    requirements: flags.With = None,
    env: flags.Env = None,
    timeout: flags.Timeout = None,
    threads: flags.Threads = None,
    threshold: flags.Threshold = None,
    jobs: flags.Jobs = None,
    fresh: flags.Fresh = False,
    offline: flags.Offline = False,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
) -> None:
    """Run cases across releases, bisect each change, and write the reports."""
    from torchwhen import api
    from torchwhen.report.markdown import matrix_markdown

    out, progress = out or DEFAULT_OUT, output.progress()
    result = api.matrix(
        cases or (),
        releases=releases,
        out=out,
        bisect=not no_bisect,
        progress=progress,
        **_options(context),
    )
    output.answer(
        result,
        as_json,
        lambda: matrix_markdown(result, plots=False) if as_markdown else str(result),
    )
    sys.stdout.flush()
    progress.say(f"Wrote {out / 'matrix.md'}, {out / 'matrix.html'} and {out / 'matrix.json'}.")
    if all(cell.outcome == "unavailable" for cell in result.cells):
        progress.say(f"Nothing could run: {result.cells[-1].detail}.")
        raise typer.Exit(INCONCLUSIVE)


def run(
    context: typer.Context,
    case: Case,
    release: flags.Release,
    config: flags.Config = None,
    device: flags.Device = None,
    cuda: flags.Cuda = None,
    variant: flags.Variant = None,
    build: flags.Build = None,
    source: flags.Source = None,
    requirements: flags.With = None,
    env: flags.Env = None,
    timeout: flags.Timeout = None,
    threads: flags.Threads = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start its stored attempts over.")] = False,
    offline: flags.Offline = False,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
) -> None:
    """Run a script on one release, and show its whole output.

    Exit status: 0 if it ran, whatever the outcome; 3 if it could not.
    """
    from torchwhen.cases.lookup import find_case
    from torchwhen.report.comment import cells_markdown
    from torchwhen.report.terminal import cell_text
    from torchwhen.workflows.lab import open_lab
    from torchwhen.workflows.options import read_options
    from torchwhen.workflows.single import run_once

    def show(stdout: Path, stderr: Path) -> None:
        to_stdout = sys.stderr if as_json or as_markdown else sys.stdout
        for path, stream in ((stdout, to_stdout), (stderr, sys.stderr)):
            with path.open(encoding="utf-8", errors="replace") as transcript:
                while text := transcript.read(1 << 20):
                    stream.write(printable(text))
            stream.flush()

    options, found = read_options(_options(context)), find_case(case)
    with open_lab(options, output.progress()) as lab:
        cell = run_once(lab, found, release, show)
    if cell.outcome in ("crash", "timeout", "oom"):
        sys.stderr.write(printable(cell.stack))
    text = cells_markdown((cell,), "outcome") if as_markdown else cell_text(cell)
    output.answer(cell, as_json, lambda: text)
    raise typer.Exit(INCONCLUSIVE if cell.outcome == "unavailable" else 0)


def _options(context: typer.Context) -> dict[str, Any]:
    """The command's parameters that are common options."""
    from torchwhen.workflows.options import Options

    output.check_format(context.params["as_json"], context.params["as_markdown"])
    return {name: value for name, value in context.params.items() if name in Options.model_fields}
