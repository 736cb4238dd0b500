import json

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

BREAKS = "assert torch.V < (1, 5), '<script>|``` \\x1b[2J'"
ENDS = ("--good", "v1.4", "--bad", "1.5.1+cpu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bisect", "deep_grpah"], "Did you mean deep_graph?"),
        (["bisect", "bgu.py"], "There is no file bgu.py. Did you mean bug.py?"),
        (["bisect", "~nobody-here/bug.py"], "There is no file"),
        (["bisect", "bug.py", "--good", ""], "is not a release"),
        (["bisect", "."], "is a folder"),
        (["bisect", "bug.py", "--good", "1.2.7"], "nearest: 1.2.1 and 1.3.0"),
        (["bisect", "bug.py", "--good", "1.2", "--bad", "1.2.0"], "the same release"),
        (["bisect", "bug.py", "--match", "("], "--match: '(' is not a regular expression"),
        (["bisect", "bug.py", "--timeout", "soon"], "--timeout"),
        (["bisect", "bug.py", "--with", "./here"], "--with ./here: it is no wheel"),
        (["bisect", "bug.py", "--env", "NOT_SET_HERE"], "NOT_SET_HERE is not set"),
        (["bisect", "prelu", "--variant", "minimla"], "Did you mean minimal?"),
        (["bisect", "-"], "standard input"),
        (["matrix", "bug.py", "--config", "broken.yaml"], "broken.yaml, line 2: unknown key"),
        (["matrix", "bug.py", "--releases", ">9"], "No release matches"),
        (["matrix", "bug.py", "--out", "bug.py/x"], "is a file, not a folder"),
        (["report", "nowhere"], "does not exist"),
    ],
)
def test_bad_input_gets_one_clear_message(project, arguments, message):
    project.script("print(1)")
    project.write("broken.yaml", "timeout: 5\nrelaeses: all")
    done = project.command(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("torchwhen: ")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("body", "arguments", "exit_status", "status"),
    [
        (BREAKS, ENDS, 0, "found"),
        ("import scipy", (), 3, "inconclusive"),
        ("assert 0", (), 4, "no-change"),
    ],
)
def test_the_exit_status_follows_the_verdict(project, body, arguments, exit_status, status):
    done = project.command("bisect", project.script(body), *arguments, "--json")
    verdict = json.loads(done.stdout)
    assert (done.returncode, verdict["status"]) == (exit_status, status)
    assert verdict["cells"][0].keys() >= {"case", "release", "device", "outcome", "detail"}


def test_a_pasted_report_is_shown_as_a_script_and_bisected(project):
    report = "It broke:\r\n```python\r\n>>> assert torch.V < (1, 5)\r\nAssertionError\r\n```\r\n"
    done = project.command("bisect", "-", *ENDS, stdin="\ufeff" + report)
    assert "import torch" in done.stderr
    assert "Introduced between 1.4.0 and 1.5.0" in done.stdout


def test_a_scripts_text_stays_text_in_the_comment_and_the_terminal(project):
    script = project.script(BREAKS)
    comment = project.command("bisect", script, *ENDS, "--markdown").stdout
    page = BeautifulSoup(MarkdownIt().enable("table").render(comment), "html.parser")
    assert not page.find("script")
    assert "<script>|```" in page.find_all("tr")[-1].find_all("td")[2].text
    assert "\x1b" not in comment + project.command("bisect", script, *ENDS).stdout


def test_run_shows_the_whole_output(project):
    done = project.command("run", project.script("print('x' * 100_000); 1 / 0"), "--release", "1.0")
    assert done.stdout.startswith("x" * 100_000 + "\nbug on 1.0.0 (cpu): error: ZeroDivisionError")
    assert done.returncode == 0


def test_a_matrix_exits_0_whatever_its_cells_unless_nothing_ran(project):
    script = project.script("assert 0")
    assert project.command("matrix", script, "--releases", "2.0").returncode == 0
    assert project.command("report", "--out", "again").returncode == 0
    again, first = (project.folder / name / "matrix.md" for name in ("again", "torchwhen-report"))
    assert again.read_text() == first.read_text()
    assert project.command("matrix", script, "--releases", "0.4.1").returncode == 3


def test_releases_cases_and_cache_are_listed(cold_project):
    def listed(command):
        return json.loads(cold_project.command(command, "--json").stdout)

    assert [r["release"] for r in listed("releases")["releases"] if r["unavailable"]] == ["0.4.1"]
    assert "deep_graph" in cold_project.command("cases").stdout
    cold_project.cell("print(1)")
    assert [e["release"] for e in listed("cache")["environments"]] == ["2.0.0"]
    cold_project.command("cache", "clear")
    assert (listed("cache")["environments"], listed("cache")["attempts"]) == ([], 1)


def test_an_index_that_is_down_is_named_and_is_no_verdict(cold_project):
    cold_project.index.files.clear()
    done = cold_project.command("bisect", cold_project.script("print(1)"))
    assert done.returncode == 3
    assert "PyPI could not be reached (HTTP 404)" in done.stdout
