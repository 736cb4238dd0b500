"""The CSV, the badge and the JSON Schema."""

import csv
import io
import json
import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator, ValidationError, validate

from report.made_up import HALVED, cell, finding, matrix, timed
from torchwhen.model.results import Change, Support
from torchwhen.report.badge import AMBER, GREEN, GREY, RED, badge_svg
from torchwhen.report.schema import PUBLISHED, schema_json
from torchwhen.report.spreadsheet import matrix_csv

ROOT = Path(__file__).parents[2]
RELEASES = ["1.9.0", "1.10.0", "1.11.0"]


def lines(results):
    return list(csv.DictReader(io.StringIO(matrix_csv(results).removeprefix("\ufeff"))))


def badge(results):
    title, _, _, box, _ = ElementTree.fromstring(badge_svg(results))
    return title.text, box.get("fill")


def published(name):
    return json.loads((ROOT / "docs" / name).read_text())


def test_the_csv_has_a_line_for_each_place_in_the_grid():
    cells = timed("1.9.0", 1, 2, 9), timed("1.11.0", 1, outcome="wrong", detail='a, "b"\nc')
    shown = lines(matrix(*cells, releases=RELEASES))
    assert [(s["release"], s["outcome"], s["seconds"], s["detail"]) for s in shown] == [
        ("1.9.0", "pass", "2.0", ""),
        ("1.10.0", "not run", "", ""),
        ("1.11.0", "wrong", "", 'a, "b" c'),
    ]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", "\r=", " =", "\x1b[0m=", "\uff1d"])
def test_no_field_of_the_csv_is_a_formula(start):
    results = matrix(cell("1.0.0", case=f"{start}A1", variant=f"{start}A1", detail=f"a;{start}A1"))
    (line,) = lines(results)
    assert line["case"] == line["variant"] == f"'{start[-1]}A1"
    assert line["detail"].startswith("a;'")


@pytest.mark.parametrize(
    ("outcomes", "message", "colour"),
    [
        (["pass", "pass", "pass"], "passes on 3 of 3 releases", GREEN),
        (["unavailable", "pass", "pass"], "passes on 2 of 2 releases", GREEN),
        (["pass", None, "pass"], "passes on 2 of 3 releases", AMBER),
        (["crash", "unsupported", "pass"], "passes on 1 of 3 releases", AMBER),
        (["pass", "pass", "crash"], "passes on 2 of 3 releases", RED),
        (["unavailable", None, None], "nothing ran", GREY),
    ],
)
def test_the_badge_counts_the_releases_on_which_everything_passes(outcomes, message, colour):
    cells = [cell(r, outcome) for r, outcome in zip(RELEASES, outcomes, strict=True) if outcome]
    no_gpu = [cell(release, "unavailable", device="cuda") for release in RELEASES]
    assert badge(matrix(*cells, *no_gpu, releases=RELEASES)) == (f"torch: {message}", colour)


def test_a_controls_gaps_do_not_count_against_the_badge():
    cells = cell("1.9.0", "crash"), cell("1.9.0", variant="control"), cell("1.10.0")
    assert "1 of 2" in badge(matrix(*cells, releases=RELEASES[:2]))[0]


def test_a_projects_badge_names_the_releases_that_it_supports():
    support = [Support(device="cpu", supported=">=1.9,<1.10")]
    results = matrix(cell("1.9.0"), cell("1.10.0", "error"), releases=RELEASES[:2], support=support)
    assert badge(results) == ("torch: >=1.9,<1.10", RED)


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_schema_is_current(name):
    Draft202012Validator.check_schema(published(name))
    advice = "Run: python -m torchwhen.report.schema"
    assert published(name) == json.loads(schema_json(PUBLISHED[name])), advice


def test_the_schema_takes_an_endless_interval_and_refuses_an_unknown_outcome():
    step = HALVED.model_copy(update={"high": math.inf})
    change = Change(kind="faster", before="1.0.0", after="1.1.0", step=step)
    data = json.loads(matrix(cell("1.0.0"), findings=[finding(changes=[change])]).to_json())
    validate(data, published("matrix.schema.json"))
    data["cells"][0]["outcome"] = "fine"
    with pytest.raises(ValidationError, match="fine"):
        validate(data, published("matrix.schema.json"))


def test_a_committed_run_fits_the_schema():
    data = json.loads((ROOT / "reports/pairwise-deep/matrix.json").read_text())
    validate(data, published("matrix.schema.json"))


@pytest.mark.parametrize("command", ["matrix", "bisect"])
def test_what_the_commands_print_fits_the_schema(project, command):
    script = project.script("assert torch.V < (2,)")
    ends = {"matrix": ["--releases", "1.5.1,2.0.0"], "bisect": ["--good=1.5.1", "--bad=2.0.0"]}
    printed = json.loads(project.command(command, script, *ends[command], "--json").stdout)
    assert printed["cells"]
    validate(printed, published(f"{command}.schema.json"))


def test_neither_a_skipped_test_nor_a_missing_gpu_spoils_a_projects_badge():
    results = matrix(
        *(cell(release, case="a") for release in RELEASES[:2]),
        cell("1.9.0", "unavailable", case="b", detail="skipped: needs 1.10"),
        cell("1.10.0", case="b"),
        cell("1.10.0", "unavailable", case="a", device="cuda"),
        releases=RELEASES[:2],
        support=[Support(device="cpu", supported=">=1.9"), Support(device="cuda", supported=None)],
    )
    assert badge(results) == ("torch: >=1.9", GREEN)
