"""The `cache` command."""

from typing import Annotated, Any

import typer
lazy from packaging.version import Version

from torchwhen.cli import flags, output
from torchwhen.cli.printing import Row, show
from torchwhen.cli.running import INCONCLUSIVE
from torchwhen.common.errors import BadInput
from torchwhen.common.text import plural, printable, size, suggestion
lazy from torchwhen.cases.making import make_case
lazy from torchwhen.common.files import cache_root
lazy from torchwhen.model.options import read_options
lazy from torchwhen.workflows.fetch import fetch
lazy from torchwhen.workflows.request import read_request
lazy from torchwhen.workflows.session import open_session


@flags.with_options
def cache(
    context: typer.Context,
    action: Annotated[str, typer.Argument(help="show, clear or fetch environments.")] = "show",
    cases: Annotated[list[str] | None, typer.Argument(help="To fetch for these.")] = None,
    releases: flags.Releases = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Show or clear the cache, or fill it for --offline. Stored results are kept."""
    if action not in (known := ("show", "clear", "fetch")):
        raise BadInput(
            f"`cache` can show, clear or fetch, not {action}.{suggestion(action, known)}"
        )
    if action == "fetch":
        _fetch(cases or [], flags.command(context), releases, options, as_json)
        return
    if cases or releases:
        raise BadInput(f"`cache {action}` takes no cases or releases; it is about the whole cache.")
    with open_session(read_options(options), output.progress()) as session:
        if action == "clear":
            session.progress.say(f"Freed {size(session.lab.cache.shrink_to(0))}.")
        layers, cap, attempts = (
            session.lab.cache.layers(),
            session.lab.cache.cap_bytes(),
            session.lab.store.count(),
        )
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
    show("environments", rows, as_json, totals)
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
    request = read_request("cache", names, command, spec, options)
    with request.session(output.progress()) as session:
        cases = request.cases or [make_case("import torch", "torch", "torch", None)]
        fetched = fetch(session, cases, request.releases or session.config.releases)
    rows: list[Row] = [
        {"release": str(each.release), "ready": not each.problem, "unavailable": each.problem}
        for each in dict.fromkeys(fetched)
    ]
    show("releases", rows, as_json)
    # A release that has no wheel would not run with a network either.
    if any(e.problem and e.release.builds for e in fetched) or all(e.problem for e in fetched):
        raise typer.Exit(INCONCLUSIVE)
