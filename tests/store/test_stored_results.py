import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from torchwhen.common.errors import TorchwhenError
from torchwhen.model.attempt import Attempt
from torchwhen.store.attempts import Store

RANDOM = "import uuid; print(uuid.uuid4())\n"


def test_a_result_is_replayed_until_fresh_replaces_it(project):
    first = project.cell(RANDOM)
    assert project.cell(RANDOM) == first
    fresh = project.cell(RANDOM, fresh=True)
    assert fresh.stdout != first.stdout
    assert project.cell(RANDOM) == fresh


@pytest.mark.parametrize(
    "options",
    [
        {"env": "A=1"},
        {"timeout": 9},
        {"threads": 3},
        {"requirements": "helper"},
        {"build": "whole"},
    ],
)
def test_whatever_the_run_could_see_is_in_the_key(project, options):
    assert project.cell(RANDOM, **options).stdout != project.cell(RANDOM).stdout


@pytest.mark.parametrize(
    ("file", "reads"),
    [
        ("neighbour.py", "import neighbour; print(neighbour.N)"),
        ("pack/deep/mod.py", "from pack.deep import mod; print(mod.N)"),
        ("input7.txt", "print(open('input%d.txt' % 7).read()[-1])"),
        ("native.bin", "import subprocess; print(subprocess.getoutput('cat native.bin')[-1])"),
    ],
)
def test_an_edit_to_a_file_that_it_read_makes_a_result_stale(project, file, reads):
    for number in "12":
        project.write(file, f"N = {number}")
        assert project.cell(reads).stdout == f"{number}\n"


@pytest.mark.parametrize(
    ("file", "needs"),
    [
        ("later.py", "import later"),
        ("pack/later.py", "import pack.later"),
        ("flag.txt", "import os; assert os.path.exists('flag.txt')"),
    ],
)
def test_a_file_that_was_missing_makes_a_result_stale_when_it_appears(project, file, needs):
    project.write("pack/__init__.py", "")
    assert project.cell(needs).outcome != "pass"
    project.write(file, "")
    assert project.cell(needs).outcome == "pass"


def test_a_rebuilt_extension_makes_a_result_stale(project):
    details = []
    for content in ("short", "long" * 100):
        project.write("native.abi3.so", content)
        details.append(project.cell("import native").stack)
    assert details[0] != details[1]


def test_a_file_that_it_did_not_read_changes_nothing(project):
    first = project.cell(RANDOM)
    project.write("notes.txt", "unrelated")
    assert project.cell(RANDOM) == first


def test_a_killed_run_resumes(project):
    script = project.script("assert torch.V < (1, 3)")
    with project.start("bisect", script) as tool:
        done = next(line for line in tool.stderr if line.startswith("bug on "))
        next(line for line in tool.stderr if line.startswith("bug on "))
        tool.kill()
    resumed = project.command("bisect", script)
    assert "Introduced between 1.2.1 and 1.3.0" in resumed.stdout
    assert done not in resumed.stderr


def test_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as database:
        database.executescript(Path(__file__).with_name("format_1.sql").read_text())
    with closing(Store(tmp_path / "old")) as store:
        series, [(attempt, inputs)] = store.latest("key")
    assert (series, inputs) == (1, {"/data.txt": None})
    assert (attempt.outcome, attempt.lines, attempt.setup.python) == ("crash", (7,), "3.11.7")


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        store.add("key", 0, Attempt("pass"), {})
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(TorchwhenError, match="format 99"):
        Store(tmp_path / "db")
    assert (tmp_path / "db").read_bytes() == before
