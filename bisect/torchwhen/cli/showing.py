"""The commands that run no script: cases, releases, cache and lock."""

import json
from pathlib import Path
from typing import Annotated

import typer

from torchwhen.cli import flags, output
from torchwhen.errors import BadInput
from torchwhen.text import plural, printable, size, suggestion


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
    offline: flags.Offline = False,
    as_json: flags.Json = False,
) -> None:
    """List the torch releases, and the Python that each would run on."""
    from torchwhen.envs.recipe import Needs, choose_python
    from torchwhen.releases.release import python_name
    from torchwhen.workflows.lab import open_lab
    from torchwhen.workflows.options import read_options

    progress = output.progress()
    options = read_options({"config": config, "source": source, "offline": offline})
    with open_lab(options, progress) as lab:
        catalog = lab.catalog()
    rows: list[dict[str, object]] = []
    for release in catalog.select(spec):
        python = choose_python(release, Needs(), lab.config.pythons) if release.builds else None
        rows.append(
            {
                "release": str(release),
                "python": python and python_name(python),
                "source": python and release.build_for(python).source,
                "pythons": [python_name(each) for each in release.pythons],
                "unavailable": release.absence or None,
            }
        )
    _show("releases", rows, as_json)
    for problem in catalog.problems:
        progress.say(f"{problem}.")


def cache(
    action: Annotated[str, typer.Argument(help="show, or clear the environments.")] = "show",
    config: flags.Config = None,
    as_json: flags.Json = False,
) -> None:
    """Show or clear the cache. Stored results are kept."""
    from packaging.version import Version

    from torchwhen.files import cache_root
    from torchwhen.workflows.lab import open_lab
    from torchwhen.workflows.options import read_options

    if action not in (known := ("show", "clear")):
        raise BadInput(f"`cache` can show or clear, not {action}.{suggestion(action, known)}")
    with open_lab(read_options({"config": config}), output.progress()) as lab:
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
