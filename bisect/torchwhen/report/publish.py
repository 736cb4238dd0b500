"""A matrix's reports in a folder, and its data read back."""

import json
from pathlib import Path

from pydantic import ValidationError

from torchwhen.common.errors import BadInput
from torchwhen.common.report_files import BADGE, CSV, DATA, HTML, MARKDOWN, SCHEMA, data_file
from torchwhen.common.validation import first_mistake
from torchwhen.model.results import SCHEMA_VERSION, Matrix
from torchwhen.report.ownership import require_room
from torchwhen.report.privacy import redacted
from torchwhen.report.writing import write_whole
lazy from torchwhen.report import badge, grid, html, markdown, measures, schema, spreadsheet
lazy from torchwhen.report.plots import plot_svg


def publish(matrix: Matrix, folder: Path) -> list[Path]:
    """Write the Markdown, the HTML and the data, whose paths it returns, and the other files."""
    files = _render(redacted(matrix))
    require_room(folder, files)
    for name, text in files.items():
        write_whole(folder / name, text.encode())
    return [folder / name for name in (MARKDOWN, HTML, DATA)]


def load(path: Path) -> Matrix:
    """Read matrix.json, or the folder that holds it."""
    again = "Run `torchwhen matrix` to write it"
    try:
        path = data_file(path)
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"{path} does not exist. {again}.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is damaged, or is not JSON: {error}. {again} again.") from None
    if not isinstance(data, dict):
        raise BadInput(f"{path} is not a matrix's data: it holds no JSON object.")
    version = data.get("schema_version")
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise BadInput(
            f"{path} has schema version {version}, and this torchwhen reads up to "
            f"{SCHEMA_VERSION}. Upgrade torchwhen."
        )
    try:
        return Matrix.model_validate(data)
    except ValidationError as error:
        mistake = first_mistake(error)[1]
        raise BadInput(f"{path} is damaged, or is not a matrix's data: {mistake}") from None


def _render(matrix: Matrix) -> dict[str, str]:
    """Each file's text, in the order of writing: a page comes after the plots that it links to."""
    plots: dict[str, str] = {}
    for kernel in measures.kernels(matrix, grid.grids(matrix)):
        plots |= {kernel.plot_path(metric): plot_svg(kernel, metric) for metric in kernel.metrics}
    return {
        DATA: matrix.to_json() + "\n",
        SCHEMA: schema.schema_json(Matrix),
        CSV: spreadsheet.matrix_csv(matrix),
        BADGE: badge.badge_svg(matrix),
        **plots,
        MARKDOWN: markdown.matrix_markdown(matrix),
        HTML: html.matrix_html(matrix, plots),
    }
