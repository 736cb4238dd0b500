"""Failures that an older result or another failure could hide."""

import json

import pytest

import torchwhen
from changes import onsets


def test_two_errors_on_one_line_are_two_failures(project):
    body = """
        why = "wrong type" if torch.V[:2] == (1, 2) else torch.V >= (1, 5) and "stride mismatch"
        if why:
            raise RuntimeError(why)
    """
    assert onsets(project.bisect(body, good="1.0", bad="2.0")) == [("introduced", "1.5.0")]
    assert onsets(project.bisect(body, bad="1.2.1")) == [
        ("introduced", "1.2.0"),
        ("fixed", "1.3.0"),
    ]


def test_an_attribute_that_torch_dropped_is_a_bug_and_no_missing_api(project):
    body = """
        import copy
        weights = type(torch.ones)()
        del type(weights).__getattr__
        weights.origin = "checkpoint"
        (copy.copy(weights) if torch.V >= (1, 4) else type(weights)()).origin
    """
    assert onsets(project.bisect(body)) == [("fixed", "1.4.0")]


@pytest.mark.parametrize(
    "looks",
    [
        "glob.glob('samples/b*')",
        "len(os.listdir('samples')) > 1",
        "os.path.exists('samples/b.txt')",
        "os.path.getsize('samples/a.txt')",
        "subprocess.call('test -e samples/b.txt', shell=True) == 0",
    ],
)
def test_a_result_is_not_replayed_once_what_it_looked_at_has_changed(project, looks):
    project.write("samples/a.txt", "")
    body = f"import glob, os, subprocess\nassert not ({looks})"
    assert project.cell(body).outcome == "pass"
    project.write("samples/a.txt", "more")
    project.write("samples/b.txt", "")
    assert project.cell(body).outcome == "wrong"


def test_a_test_that_always_fails_does_not_hide_one_that_comes_and_goes(cold_project):
    cold_project.index.add_installed("pytest", "pluggy", "iniconfig", "packaging", "pygments")
    body = "def test_window():\n    assert torch.V[:2] != (1, 4)\ndef test_always():\n    assert 0"
    cold_project.script(body, "test_it.py")
    verdict = torchwhen.bisect(command="pytest")
    assert onsets(verdict) == [("introduced", "1.4.0"), ("fixed", "1.5.0")]
    assert {change.tests for change in verdict.changes} == {("test_it.py::test_window",)}
    assert any("test_always: Always fails" in note for note in verdict.notes)
    assert verdict.avoid == "!=1.4.*"


def test_run_takes_every_release_that_it_is_given(project):
    script = project.script("print('same')\nprint(torch.V < (1, 4))")
    done = project.command("run", script, "--release=1.3", "--release=1.4", "--json")
    result = json.loads(done.stdout)
    assert [cell["release"] for cell in result["cells"]] == ["1.3.0", "1.4.0"]
    assert result["diffs"][0].endswith(" same\n-True\n+False")
    alike = project.command("run", script, "--release=1.2", "--release=1.3")
    assert alike.stdout.endswith("They print the same.\n")


def test_a_passed_value_appears_in_no_output(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_sesame")
    script = project.script("""
        import os
        print(secrets := (os.environ["HF_TOKEN"], os.environ["PW"]))
        assert torch.V < (1, 4), secrets
    """)
    given = script, "--env=HF_TOKEN", "--env=PW=hunter2"
    texts = []
    for arguments in (
        ("bisect", *given, "--good=1.3", "--bad=1.4"),
        ("bisect", *given, "--good=1.3", "--bad=1.4", "--markdown"),
        ("run", *given, "--release=1.4"),
        ("matrix", *given, "--releases=1.3,1.4", "--shard=1/1", "--json"),
    ):
        done = project.command(*arguments)
        assert "<hidden>" in done.stdout
        texts += done.stdout, done.stderr
    texts += [path.read_text() for path in project.folder.glob("torchwhen-report/*.*")]
    assert not [text for text in texts if "hf_sesame" in text or "hunter2" in text]
