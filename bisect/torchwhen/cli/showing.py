"""The commands that list things, and lock."""

from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.cli.printing import Row, show
lazy from torchwhen.cases.lookup import default_cases, further_cases
lazy from torchwhen.envs.locking import LOCKED_PYTHONS, write_lock
lazy from torchwhen.model.options import read_options
lazy from torchwhen.model.spec import split_spec
lazy from torchwhen.workflows.listing import list_releases
lazy from torchwhen.workflows.session import open_session


def cases(as_json: flags.Json = False) -> None:
    """List the cases that come with torchwhen."""
    rows = [
        {
            "name": case.name,
            "default": default,
            "devices": case.devices,
            "variants": list(case.settings.variants),
            "title": case.info.title,
        }
        for default, group in ((True, default_cases()), (False, further_cases()))
        for case in group
    ]
    show("cases", rows, as_json)


@flags.with_options
def releases(
    spec: Annotated[str, typer.Argument(help="Which releases to list.")] = "all",
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """List the torch releases, their Pythons and builds, and what this host can run."""
    progress = output.progress()
    with open_session(read_options(options), progress) as session:
        session.catalogs.include(split_spec(spec)[1])
        rows, notes = list_releases(session, spec), session.catalogs.of().notes
    show("releases", rows if as_json else _with_numbered_reasons(rows, notes), as_json)
    for note in notes:
        progress.say(note)


def _with_numbered_reasons(rows: list[Row], notes: list[str]) -> list[Row]:
    """Most releases that cannot run share one long reason. These are added to `notes`."""
    numbers: dict[object, int] = {}

    def runs(reason: object, how: object) -> str:
        return f"no [{numbers.setdefault(reason, len(numbers) + 1)}]" if reason else f"yes, {how}"

    shown = [
        {key: row[key] for key in ("release", "pythons", "builds", "source")}
        | {
            "on cpu": runs(row["unavailable"], f"Python {row['python']}"),
            "on cuda": runs(row["cuda_unavailable"], row["cuda"]),
        }
        for row in rows
    ]
    notes += [f"[{number}] {reason}." for reason, number in numbers.items()]
    return shown


def lock(out: flags.Out = None) -> None:
    """Pin conda-forge's Pythons again, in locks/."""
    progress = output.progress()
    for python in LOCKED_PYTHONS:
        with progress.doing(f"Locking Python {python}"):
            print(write_lock(python, out or Path("locks")))
