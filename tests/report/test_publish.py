import errno
import json
import math
import re
from pathlib import Path

import pytest

from report.made_up import HALVED, awkward_matrix, cell, finding, matrix, timed
from torchwhen.common.errors import BadInput
from torchwhen.model.results import Change
from torchwhen.report.publish import load, publish

SMALL = matrix(cell("1.0.0"))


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


@pytest.mark.parametrize("folder", ["taken", "taken/below"])
def test_a_file_in_the_folders_place_is_bad_input(tmp_path, folder):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(BadInput, match="taken is a file, not a folder"):
        publish(SMALL, tmp_path / folder)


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
