"""A matrix as one HTML file that needs no network and no JavaScript."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from torchwhen.report import grid as layout
from torchwhen.report import measures, words
from torchwhen.report.escape import is_web_address, plain
from torchwhen.results import Matrix

# Each state has a sign of its own, so that the grid reads without colour.
SIGNS = {
    "pass": "✓",
    "crash": "C",
    "wrong": "W",
    "error": "E",
    "timeout": "T",
    "oom": "M",
    "unsupported": "u",
    "unavailable": "/",
    layout.NOT_RUN: "·",
}


def matrix_html(matrix: Matrix, plots: Mapping[str, str]) -> str:
    """`plots` holds the SVG for each kernel's `plot_path`."""
    environment = Environment(
        loader=PackageLoader("torchwhen.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(layout=layout, measures=measures, words=words, signs=SIGNS)
    environment.tests["web_address"] = is_web_address
    grids = layout.grids(matrix)
    return environment.get_template("matrix.html").render(
        matrix=matrix,
        releases=layout.columns(matrix),
        grids=grids,
        kernels=measures.kernels(matrix, grids),
        plots={path: Markup(svg) for path, svg in plots.items()},
    )


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
