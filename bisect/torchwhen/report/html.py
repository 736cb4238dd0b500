"""A matrix as one HTML file that needs no network. Only its filters and evidence need a script."""

from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from torchwhen.common.text import plural
from torchwhen.model.results import Matrix
from torchwhen.report import grid as layout
from torchwhen.report import measures, words
from torchwhen.report.escape import is_web_address, plain
from torchwhen.report.page import entries, table
from torchwhen.report.page.evidence import evidence
from torchwhen.report.page.policy import policy


def matrix_html(matrix: Matrix, plots: Mapping[str, str]) -> str:
    """`plots` holds the SVG for each kernel's `plot_path`."""
    grids = layout.grids(matrix)
    tables = table.tables(matrix, grids)
    listed = entries.entries(matrix)
    entries_of = entries.by_row(listed)
    script, stylesheet = _source("grid.js", "evidence.js", "filters.js"), _source("matrix.css")
    template = _environment().get_template("matrix.html")
    return template.render(
        matrix=matrix,
        releases=layout.columns(matrix),
        groups=entries.grouped(listed),
        entries_of=entries_of,
        tables=tables,
        evidence=evidence(tables, entries_of),
        kernels=measures.kernels(matrix, grids),
        plots={path: Markup(svg) for path, svg in plots.items()},
        script=script,
        stylesheet=stylesheet,
        policy=Markup(policy(script, stylesheet, plots.values())),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("torchwhen.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        layout=layout,
        measures=measures,
        words=words,
        table=table,
        CHANGED=entries.CHANGED,
        plural=plural,
    )
    environment.tests["web_address"] = is_web_address
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _source(*names: str) -> Markup:
    folder = files("torchwhen.report") / "templates"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
