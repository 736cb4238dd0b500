import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

import torchwhen
from torchwhen.analysis.merging import merge
from torchwhen.attempts.lab import Lab, Surroundings
from torchwhen.cases.making import make_case
from torchwhen.common.errors import BadInput
from torchwhen.model.attempt import Attempt
from torchwhen.model.options import read_options
from torchwhen.model.release import Build, Release
from torchwhen.model.results import Matrix, Setup
from torchwhen.progress import Progress
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.configuration import load_config
from torchwhen.report.publish import load
from torchwhen.running.jobs import JobMaker
from torchwhen.workflows.matrices import run_matrix
from torchwhen.workflows.session import Session

SETUP = Setup(
    build="slim",
    wheel="torch-1.0-py3-none-any.whl",
    source="pypi",
    python="3.11.0",
    dependencies={},
    host="h",
)
ATTEMPTS = {
    ".": Attempt("pass"),
    "c": Attempt("crash", "SIGSEGV", "SIGSEGV", lines=(3,)),
    "w": Attempt("wrong", "assert", "AssertionError", lines=(4,)),
    "e": Attempt("error", "RuntimeError", "RuntimeError", lines=(3,)),
    "a": Attempt("error", "AttributeError", "AttributeError", lines=(2,), lacks="api"),
}
CONFIG, CASE = load_config(), make_case("import torch", "bug", "bug.py", None)


class ScriptedLab(Lab):
    """A release for each letter of `row`; with `-`, it cannot run. It is its own catalog too."""

    def __init__(self, row):
        self.row = row

    def of(self, device):
        return Catalog(tuple(Release(Version(f"1.{n}.0"), ()) for n in range(len(self.row))), ())

    def attempt(self, job, release, number=0, note=""):
        if (letter := self.row[release.version.minor]) == "-":
            return Attempt("unavailable", "no wheel")
        return replace(ATTEMPTS[letter], setup=SETUP, date="2025-01-01")

    def surroundings(self, job, release):
        return Surroundings(Build("pypi", SETUP.wheel, "", None), SETUP.python, {})


def scripted(row, spec="all", bisect=True, case=CASE, **options):
    lab, chosen = ScriptedLab(row), read_options({"device": "cpu", **options})
    session = Session(chosen, CONFIG, Progress(), JobMaker(chosen, CONFIG), lab, lab)
    matrix = run_matrix(session, [case], spec, bisect=bisect)
    return Matrix.model_validate_json(matrix.to_json())


def shards(row, count, **options):
    return [scripted(row, shard=f"{n + 1}/{count}", **options) for n in range(count)]


def undated(matrix):
    return matrix.model_dump(exclude={"date": True, "cells": {"__all__": {"date"}}})


def changes(matrix):
    return [(c.kind, c.before, c.after) for f in matrix.findings for c in f.changes]


ROWS = st.lists(st.tuples(st.sampled_from("..cwea-"), st.integers(1, 5)), min_size=1, max_size=6)


@settings(max_examples=300)
@given(ROWS, st.integers(2, 6), st.booleans(), st.data())
def test_merged_shards_equal_the_unsharded_run(stretches, count, bisect, data):
    row = "".join(letter * length for letter, length in stretches)
    asked = data.draw(st.sets(st.integers(0, len(row) - 1), min_size=1))
    options = {"spec": ",".join(f"1.{n}" for n in asked), "bisect": bisect}
    merged = merge(data.draw(st.permutations(shards(row, count, **options))))
    assert undated(merged) == undated(scripted(row, **options))


@settings(max_examples=100)
@given(ROWS, st.integers(0, 3))
def test_a_missing_shard_is_not_run_and_no_boundary_crosses_it(stretches, lost):
    row = "".join(letter * length for letter, length in stretches).ljust(4, ".")
    parts = shards(row, 4)
    absent = {cell.release for cell in parts.pop(lost).cells}
    merged = merge(parts)
    assert absent == set(merged.releases) - {cell.release for cell in merged.cells}
    assert f"lacks shard {lost + 1}/4" in merged.notes[-1]
    assert all(absent <= set(finding.not_run) for finding in merged.findings)
    for _, before, after in changes(merged):
        assert not any(Version(before) <= Version(name) <= Version(after) for name in absent)


def test_a_change_within_a_missing_shard_is_reported_as_inexact():
    first, _, *rest = shards("...cccc.", 4)
    fixed, gap = merge([first, *rest]).findings
    assert [(c.kind, c.after) for c in fixed.changes] == [("fixed", "1.7.0")]
    assert (gap.status, gap.changes) == ("inconclusive", ())
    assert "somewhere between 1.1.0 (pass) and 1.4.0 (crash)" in gap.summary


def test_a_failure_just_before_a_missing_shard_is_shown():
    first, _, third = shards("..cc.", 3, spec="1.0,1.3,1.4")
    merged = merge([first, third])
    assert changes(merged) == [("introduced", "1.1.0", "1.2.0")]
    assert "1.3.0" not in {cell.release for cell in merged.cells}


def test_a_failure_that_only_the_neighbouring_shard_saw_is_kept():
    merged = merge([scripted("..w.", shard="1/2"), scripted("....", shard="2/2")])
    cell = merged.cells[2]
    assert cell.outcome == "wrong" and cell.matching < cell.attempts


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"shard": "2/3"}, "differ in their shard counts"),
        ({"timeout": 5}, "differ in their options"),
        ({"bisect": False}, "differ in their use of --no-bisect"),
        ({"case": replace(CASE, source="import torch.nn")}, "differ in their cases"),
        ({"row": "..ccc"}, "saw different releases: only one has 1.4.0"),
        ({"row": "cccc", "shard": "1/2"}, "two runs of shard 1/2"),
        ({"shard": None}, "Two of these runs have results for cpu"),
    ],
)
def test_data_that_does_not_belong_together_is_refused(other, message):
    with pytest.raises(BadInput, match=message):
        merge([scripted("..cc", shard="1/2"), scripted(**{"row": "..cc", "shard": "2/2"} | other)])


def test_the_same_shard_given_twice_counts_once():
    parts = shards("..cc", 2)
    assert merge([*parts, parts[0]]) == merge(parts)


def test_damaged_attempts_are_refused():
    first, second = shards("..cc", 2)
    first.shard.rows[0].attempts["1.0.0"][0]["outcome"] = "fine"
    with pytest.raises(BadInput, match="damaged"):
        merge([first, second])


def test_a_gpu_jobs_results_replace_the_cells_that_had_no_gpu():
    without_gpu = scripted("---", device="cuda")
    merged = merge([*shards("..c", 2), without_gpu, scripted(".ww", device="cuda")])
    assert merged.devices == ("cpu", "cuda")
    assert [c.outcome for c in merged.cells if c.device == "cuda"] == ["pass", "wrong", "wrong"]
    assert [(f.device, f.changes[0].after) for f in merged.findings] == [
        ("cpu", "1.2.0"),
        ("cuda", "1.1.0"),
    ]


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "2", "", "a/b", "1/" + "9" * 5000])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(BadInput, match="--shard takes I/N"):
        scripted(".", shard=text)


# The shards are 0.4.1 and 1.0.0, 1.1.0 and 1.2.1, 1.3.0 and 1.4.0, 1.5.1 and 2.0.0.
BETWEEN_SHARDS = """
    # /// script
    # dependencies = ["helper"]
    # [tool.torchwhen]
    # variants.safe = { args = ["safe"], control = true }
    # ///
    import sys
    torch.added_in_1_3()
    assert "safe" in sys.argv or torch.V < (1, 5)
"""


def test_four_real_shards_merge_into_the_unsharded_run(project):
    project.configure("requirements: [{require: helper==1.0, releases: <1.5}]")
    script = project.script(BETWEEN_SHARDS)
    for n in "1234":
        torchwhen.matrix(script, shard=f"{n}/4", out=n)
    done = project.command("report", "4", "2", "3/matrix.json", "1", "--out", "all")
    assert done.returncode == 0, done.stderr
    merged = load(project.folder / "all")
    assert undated(merged) == undated(torchwhen.matrix(script))
    assert changes(merged) == [("introduced", "1.4.0", "1.5.0")]
    assert merged.findings[0].changes[0].shared == "helper 1.0"
    assert [c.release for c in merged.cells if c.outcome == "unsupported"][-1] == "1.2.1"

    before = (project.folder / "1/matrix.json").read_text()
    done = project.command("report", "1", "2", "--out", "1")
    assert done.returncode == 2 and "would overwrite" in done.stderr
    assert (project.folder / "1/matrix.json").read_text() == before


def test_a_shard_with_no_releases_succeeds(project):
    arguments = "--releases", "2.0", "--shard", "1/2", "--json"
    done = project.command("matrix", project.script("pass"), *arguments)
    assert (done.returncode, json.loads(done.stdout)["cells"]) == (0, [])


def test_a_slower_host_is_not_taken_for_a_slower_release(project):
    script = project.script("""
        import os, time
        def kernel():
            time.sleep(float(os.environ["PACE"]) * (1 if torch.V < (1, 4) else 20))
    """)
    options = {"releases": "1.3,1.4,1.5", "threshold": 200}
    parts = [
        torchwhen.matrix(script, shard="1/2", env={"PACE": "0.0003"}, **options),
        torchwhen.matrix(script, shard="2/2", env={"PACE": "0.003"}, **options),
    ]
    merged = merge(parts)
    assert changes(merged) == [("slower", "1.3.0", "1.4.0")]
    assert merged.findings[1].changes[0].step == parts[0].shard.rows[0].steps[0].changes[0].step
    assert min(sample.seconds for sample in merged.cells[1].samples) >= 0.06
    assert "within any shard" in merged.findings[2].summary


def test_shards_of_a_project_that_was_edited_in_between_are_refused(project):
    def shard(index):
        options = {"releases": "1.5.1,2.0", "bisect": False, "shard": f"{index}/2"}
        return torchwhen.matrix(command="python bug.py", out=f"shard-{index}", **options)

    project.script("pass")
    first = shard(1)
    assert len(merge([first, shard(2)]).cells) == 2
    project.script("assert False")
    with pytest.raises(BadInput, match="differ in their project's files"):
        merge([first, shard(2)])
