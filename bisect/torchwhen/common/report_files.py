"""The names of what torchwhen writes into a user's folders."""

from pathlib import Path

MARKDOWN, HTML, DATA = "matrix.md", "matrix.html", "matrix.json"
CSV, BADGE, SCHEMA = "matrix.csv", "badge.svg", "matrix.schema.json"
PLOTS_FOLDER = "plots"
REPORT = (MARKDOWN, HTML, DATA, CSV, BADGE, SCHEMA, PLOTS_FOLDER)
START, END = "<!-- torchwhen:start -->", "<!-- torchwhen:end -->"  # around a README's block


def data_file(path: Path) -> Path:
    """A run may be named by its data or by its folder."""
    return path / DATA if path.is_dir() else path
