"""The commands that run no script: cases, releases, cache and lock."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhen.cli import flags, output
from torchwhen.cli.running import INCONCLUSIVE
from torchwhen.errors import BadInput
from torchwhen.text import plural, printable, size, suggestion

Row = dict[str, object]


def cases(as_json: flags.Json = False) -> None:
    """List the cases that come with torchwhen."""
    from torchwhen.cases.lookup import default_cases, further_cases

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
    _show("cases", rows, as_json)


def releases(
    spec: Annotated[str, typer.Argument(help="Which releases to list.")] = "all",
    config: flags.Config = None,
    source: flags.Source = None,
    cuda: flags.Cuda = None,
    offline: flags.Offline = False,
    as_json: flags.Json = False,
) -> None:
    """List the torch releases, their Pythons and builds, and what this host can run."""
    from torchwhen.releases.spec import split_spec
    from torchwhen.workflows.lab import open_lab
    from torchwhen.workflows.listing import list_releases
    from torchwhen.workflows.options import read_options

    progress = output.progress()
    options = read_options({"config": config, "source": source, "cuda": cuda, "offline": offline})
    with open_lab(options, progress) as lab:
        lab.name(split_spec(spec)[1])
        rows, notes = list_releases(lab, spec), lab.catalog().notes
    _show("releases", rows if as_json else _with_numbered_reasons(rows, notes), as_json)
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


@flags.with_common_options
def cache(
    context: typer.Context,
    action: Annotated[str, typer.Argument(help="show, clear or fetch environments.")] = "show",
    cases: Annotated[list[str] | None, typer.Argument(help="To fetch for these.")] = None,
    releases: flags.Releases = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Show or clear the cache, or fill it for --offline. Stored results are kept."""
    from packaging.version import Version

    from torchwhen.files import cache_root
    from torchwhen.workflows.lab import open_lab
    from torchwhen.workflows.options import read_options

    if action not in (known := ("show", "clear", "fetch")):
        raise BadInput(
            f"`cache` can show, clear or fetch, not {action}.{suggestion(action, known)}"
        )
    if action == "fetch":
        _fetch(cases or [], flags.command(context), releases, options, as_json)
        return
    if cases or releases:
        raise BadInput(f"`cache {action}` takes no cases or releases; it is about the whole cache.")
    with open_lab(read_options(options), output.progress()) as lab:
        if action == "clear":
            lab.progress.say(f"Freed {size(lab.cache.shrink_to(0))}.")
        layers, cap, attempts = lab.cache.layers(), lab.cache.cap_bytes(), lab.store.count()
    used = sum(layer.disk_bytes for layer in layers)
    torches = [layer for layer in layers if "release" in layer.facts]
    torches.sort(key=lambda layer: Version(layer.facts["release"]))
    rows = [
        {
            "release": layer.facts["release"],
            "build": layer.facts["kind"],
            "disk_bytes": layer.disk_bytes,
            "download_bytes": layer.facts.get("download_bytes"),
        }
        for layer in torches
    ]
    totals = {"folder": str(cache_root()), "bytes": used, "cap_bytes": cap, "attempts": attempts}
    _show("environments", rows, as_json, totals)
    if not as_json:
        stored = plural(attempts, "stored attempt")
        print(printable(f"{cache_root()}: {size(used)} of {size(cap or 0)}, and {stored}."))


def _fetch(
    names: list[str],
    command: list[str] | None,
    spec: str | None,
    options: dict[str, Any],
    as_json: bool,
) -> None:
    from torchwhen.cases.case import make_case
    from torchwhen.workflows.fetching import fetch
    from torchwhen.workflows.request import read_request

    request = read_request(names, command, spec, options)
    with request.lab(output.progress()) as lab:
        cases = request.cases or [make_case("import torch", "torch", "torch", None)]
        fetched = fetch(lab, cases, request.releases or lab.config.releases)
    rows: list[Row] = [
        {"release": str(each.release), "ready": not each.problem, "unavailable": each.problem}
        for each in dict.fromkeys(fetched)
    ]
    _show("releases", rows, as_json)
    # A release that has no wheel would not run with a network either.
    if any(e.problem and e.release.builds for e in fetched) or all(e.problem for e in fetched):
        raise typer.Exit(INCONCLUSIVE)


def lock(out: flags.Out = None) -> None:
    """Pin conda-forge's Pythons again, in locks/."""
    from torchwhen.envs.locking import LOCKED_PYTHONS, write_lock

    progress = output.progress()
    for python in LOCKED_PYTHONS:
        with progress.doing(f"Locking Python {python}"):
            print(write_lock(python, out or Path("locks")))


def _show(
    name: str, rows: list[dict[str, object]], as_json: bool, more: dict[str, object] | None = None
) -> None:
    from torchwhen.report.terminal import columns

    if as_json:
        print(json.dumps({name: rows, **(more or {})}, indent=2))
    elif rows:
        header = [key.removesuffix("_bytes").capitalize() for key in rows[0]]
        body = [[_plain(key, value) for key, value in row.items()] for row in rows]
        print(printable("\n".join(columns([header, *body]))))


def _plain(key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(value)
    if isinstance(value, int) and key.endswith("_bytes"):
        return size(value)
    return "yes" if value is True else str(value or "")
