import errno
import json
import math
import re
import shutil
from pathlib import Path

import pytest

from report.made_up import HALVED, awkward_matrix, cell, finding, matrix, timed
from torchwhen.common.errors import BadInput
from torchwhen.model.results import Change
from torchwhen.report.ownership import require_room_for_reports
from torchwhen.report.publish import load, publish

SMALL = matrix(cell("1.0.0"))
TIMED = matrix(timed("1.0.0", 1, peak=None), kernel=True)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_it_writes_ordinary_files_and_keeps_the_users(tmp_path):
    mine = tmp_path / "notes.md"
    mine.write_text("mine")
    paths = publish(SMALL, tmp_path)
    assert [path.name for path in paths] == ["matrix.md", "matrix.html", "matrix.json"]
    others = {path.name for path in set(tmp_path.iterdir()) - {mine, *paths}}
    assert others == {"matrix.csv", "badge.svg", "matrix.schema.json"}
    assert {path.stat().st_mode for path in tmp_path.iterdir()} == {mine.stat().st_mode}


def test_loaded_data_publishes_the_same_bytes(tmp_path):
    publish(awkward_matrix(), tmp_path / "new" / "first")
    loaded = load(tmp_path / "new" / "first")
    assert loaded == awkward_matrix()
    publish(loaded, tmp_path / "second")
    assert contents(tmp_path / "second") == contents(tmp_path / "new" / "first")


def test_an_endless_interval_is_valid_json_and_reads_back(tmp_path):
    step = HALVED.model_copy(update={"high": math.inf})
    change = Change(kind="faster", before="1.0.0", after="1.1.0", step=step)
    results = matrix(findings=[finding(metric="time", changes=[change])])
    data = publish(results, tmp_path)[2]
    json.loads(data.read_text(), parse_constant=pytest.fail)
    assert load(data) == results


def test_every_linked_plot_exists_under_a_safe_name_of_its_own(tmp_path):
    names = ["../a", "..\\A", "é" * 300]
    cells = [timed("1.0.0", 1, peak=None, case=name) for name in names]
    markdown = publish(matrix(*cells, kernel=True), tmp_path)[0].read_text(encoding="utf-8")
    linked = set(re.findall(r"\]\((plots/[a-z0-9_-]+\.svg)\)", markdown))
    assert len(linked) == len(names)
    assert linked == {name for name in contents(tmp_path) if name.startswith("plots/")}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    publish(TIMED, folder)
    return folder


def assert_refused(folder, name):
    before = contents(folder)
    for write in (require_room_for_reports, lambda folder: publish(TIMED, folder)):
        with pytest.raises(BadInput, match=f"overwrite .*{name}, which torchwhen did not write"):
            write(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("in_a_report", [False, True])
@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("matrix.csv", "case,variant\n1,2\n"),
        ("matrix.md", "# PyTorch compatibility\n\nWe support 2.1 and later.\n"),
        ("matrix.html", "<!DOCTYPE html>\n<title>PyTorch compatibility</title>"),
        ("matrix.json", '{"schema_version": 1, "python": ["3.12"]}'),
        ("matrix.schema.json", '{"$schema": "", "title": "Matrix"}'),
        ("badge.svg", '<svg role="img" aria-label="torch: 2.1"></svg>'),
        ("plots/*.svg", "<svg ></svg>"),
    ],
)
def test_a_users_file_is_never_overwritten(tmp_path, earlier, pattern, text, in_a_report):
    name = next(earlier.glob(pattern)).relative_to(earlier)
    if in_a_report:
        shutil.copytree(earlier, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert_refused(tmp_path, name)


def test_a_link_or_a_folder_keeps_its_name(tmp_path, earlier):
    (tmp_path / "matrix.csv").symlink_to(earlier / "matrix.csv")
    assert_refused(tmp_path, "matrix.csv")
    (tmp_path / "matrix.csv").unlink()
    (tmp_path / "matrix.md").mkdir()
    assert_refused(tmp_path, "matrix.md")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_earlier_report_is_replaced_around_the_users_plots(tmp_path, earlier, line_end):
    (tmp_path / "plots").mkdir()
    for name, data in contents(earlier).items():
        (tmp_path / name).write_bytes(re.sub(rb"\r?\n", line_end, data))
    (tmp_path / "plots" / "loss.svg").write_text("mine")
    require_room_for_reports(tmp_path)
    publish(TIMED, tmp_path)
    assert contents(tmp_path) == {**contents(earlier), "plots/loss.svg": b"mine"}


def test_the_committed_reports_and_reformatted_data_are_known(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "reports", tmp_path, dirs_exist_ok=True)
    require_room_for_reports(tmp_path)
    (tmp_path / "matrix.json").write_text(json.dumps(json.loads(TIMED.to_json()), sort_keys=True))
    publish(SMALL, tmp_path)
    assert load(tmp_path) == SMALL


@pytest.mark.parametrize("folder", ["taken", "taken/below"])
def test_a_file_in_the_folders_place_is_bad_input(tmp_path, folder):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(BadInput, match="taken is a file, not a folder"):
        publish(SMALL, tmp_path / folder)
    with pytest.raises(BadInput, match="taken is a file, not a folder"):
        require_room_for_reports(tmp_path / folder)


def test_a_failed_write_names_its_cause_and_leaves_the_old_report(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(SMALL, tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BadInput, match="No space left"):
        publish(matrix(cell("2.0.0")), tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "matrix.json does not exist"),
        (b'{"date": "20', "damaged"),
        (b"\xff\xfe\xfd", "damaged"),
        (b"[]", "not a matrix's data"),
        (b"{}", "date is missing"),
        (b'{"schema_version": 99}', "schema version 99.*Upgrade"),
    ],
)
def test_unusable_data_is_bad_input(tmp_path, data, message):
    if data is not None:
        (tmp_path / "matrix.json").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        load(tmp_path)
