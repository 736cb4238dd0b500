"""The commands that write tables: matrix and report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.cli.running import INCONCLUSIVE
from torchwhen.common.errors import BadInput
from torchwhen.common.report_files import DATA, HTML, MARKDOWN, data_file
from torchwhen.model.options import read_options
from torchwhen.progress import Progress
lazy from torchwhen import api
lazy from torchwhen.analysis.merging import merge
lazy from torchwhen.model.results import Matrix
lazy from torchwhen.report.news import read_baseline, reason_to_fail, with_news
lazy from torchwhen.report.publish import load, publish
lazy from torchwhen.report.readme import require_markers, update_readme

DEFAULT_OUT = Path("torchwhen-report")
FAILED_ON = 5


Cases = Annotated[list[str] | None, typer.Argument(help="Cases, files or folders.")]
Data = Annotated[
    list[Path] | None,
    typer.Argument(help="A matrix.json or its folder; several are merged.", show_default=False),
]
FailOn = Annotated[
    str | None, flags.flag("--fail-on", "new|any", "Exit with 5 on a new break, or on any failure.")
]
Readme = Annotated[Path | None, flags.flag("--readme", "FILE", "Update the table in this file.")]


@flags.with_options
def matrix(
    context: typer.Context,
    cases: Cases = None,
    releases: flags.Releases = None,
    out: flags.Out = None,
    no_bisect: Annotated[bool, typer.Option("--no-bisect", help="Run only the grid.")] = False,
    fail_on: FailOn = None,
    readme: Readme = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Run cases across releases, bisect each change, and write the reports.

    \b
    Examples:
      torchwhen matrix bug.py --releases last:10
      torchwhen matrix --with '.[test]' --fail-on any -- pytest

    Exit status: 0 once they are written, 2 bad input, 3 nothing could run, 5 by --fail-on.
    """
    answer = output.answerer(as_json, as_markdown)
    _check(fail_on, readme, has_baseline=options["baseline"] is not None)
    out, progress = out or DEFAULT_OUT, output.progress()
    result = api.matrix(
        cases or (),
        command=flags.command(context),
        releases=releases,
        out=out,
        bisect=not no_bisect,
        progress=progress,
        **options,
    )
    answer(result)
    progress.say(f"Wrote {out / MARKDOWN}, {out / HTML} and {out / DATA}.")
    # A shard may hold only releases that cannot run; the merge judges the whole.
    _finish(result, fail_on, readme, progress, must_have_run=result.shard is None)


@flags.with_options
def report(
    data: Data = None,
    out: flags.Out = None,
    fail_on: FailOn = None,
    readme: Readme = None,
    as_json: flags.Json = False,
    as_markdown: flags.Markdown = False,
    **options: Any,
) -> None:
    """Render the reports again from a matrix's data, or merge shards and devices into one."""
    answer, progress = output.answerer(as_json, as_markdown), output.progress()
    paths, baseline = data or [DEFAULT_OUT], read_options(options).baseline
    runs = [load(path) for path in paths]
    result = runs[0]
    if len(runs) > 1:
        result, out = merge(runs), out or DEFAULT_OUT
        _require_apart(out, paths)
    out = out or _folder_of(paths[0])
    _check(fail_on, readme, has_baseline=bool(baseline or result.baseline))
    result = with_news(result, read_baseline(baseline, progress))
    written = publish(result, out)
    answer(result)
    progress.say(f"Wrote {', '.join(map(str, written))}.")
    _finish(result, fail_on, readme, progress, must_have_run=len(runs) > 1 or bool(fail_on))


def _folder_of(data: Path) -> Path:
    if data.is_dir():
        return data
    if (other := data.with_name(DATA)).exists() and not other.samefile(data):
        raise BadInput(f"The reports of {data} would overwrite {other}. Give --out a folder.")
    return data.parent


def _require_apart(out: Path, merged: list[Path]) -> None:
    for path in merged:
        if (out / DATA).resolve() == data_file(path).resolve():
            raise BadInput(f"The merge would overwrite {path}. Give --out another folder.")


def _check(fail_on: str | None, readme: Path | None, *, has_baseline: bool) -> None:
    if fail_on not in (None, "new", "any"):
        raise BadInput(f"--fail-on takes new or any, not {fail_on!r}.")
    if fail_on == "new" and not has_baseline:
        raise BadInput("--fail-on new needs --baseline, the data of an earlier run.")
    if readme:
        require_markers(readme)


def _finish(
    result: Matrix,
    fail_on: str | None,
    readme: Path | None,
    progress: Progress,
    *,
    must_have_run: bool,
) -> None:
    if must_have_run and all(cell.outcome == "unavailable" for cell in result.cells):
        why = result.cells[-1].detail if result.cells else "there are no cells"
        progress.say(f"Nothing could run: {why}.")
        raise typer.Exit(INCONCLUSIVE)
    if readme:
        update_readme(result, readme)
    if reason := reason_to_fail(result, fail_on):
        progress.say(f"Failing, as --fail-on {fail_on} asks: {reason}")
        raise typer.Exit(FAILED_ON)
