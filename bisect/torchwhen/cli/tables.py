"""The commands that write tables: matrix and report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.cli.running import INCONCLUSIVE

DEFAULT_OUT = Path("torchwhen-report")

Cases = Annotated[list[str] | None, typer.Argument(help="Cases, files or folders.")]


@flags.with_common_options
def matrix(
    cases: Cases = None,
    releases: flags.Releases = None,
    out: flags.Out = None,
    no_bisect: Annotated[bool, typer.Option("--no-bisect", help="Run only the grid.")] = False,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Run cases across releases, bisect each change, and write the reports."""
    from torchwhen import api

    answer = output.answerer(as_json, as_markdown)
    out, progress = out or DEFAULT_OUT, output.progress()
    result = api.matrix(
        cases or (),
        releases=releases,
        out=out,
        bisect=not no_bisect,
        progress=progress,
        **options,
    )
    answer(result)
    progress.say(f"Wrote {out / 'matrix.md'}, {out / 'matrix.html'} and {out / 'matrix.json'}.")
    if all(cell.outcome == "unavailable" for cell in result.cells):
        progress.say(f"Nothing could run: {result.cells[-1].detail}.")
        raise typer.Exit(INCONCLUSIVE)


def report(
    data: Annotated[Path, typer.Argument(help="A matrix.json, or its folder.")] = DEFAULT_OUT,
    out: flags.Out = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
) -> None:
    """Render the reports again from a matrix's data."""
    from torchwhen.report.publish import load, publish

    answer = output.answerer(as_json, as_markdown)
    result = load(data)
    written = publish(result, out or (data if data.is_dir() else data.parent))
    answer(result)
    output.progress().say(f"Wrote {', '.join(map(str, written))}.")
