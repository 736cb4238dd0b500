"""Awkward names and output, through the command and into every report and stream."""

import csv
import json
import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from torchwhen.common.text import printable
from torchwhen.report.publish import load
from torchwhen.report.readme import END, START, update_readme

NAME = "=A1 <script>|`b` ##[error]c\x1b[31m"
SHOWN = NAME.removesuffix("\x1b[31m")
SAID = "::error::d\n \t::add-mask::e\r::warning::f ##[group]g \x1b]0;title\x07<script>|`h`\n"
PASSWORD = "hunter2-secret"


def obeyed(log):
    """The lines in which GitHub's runner finds a command, even if it ignores invisible text."""
    lines = re.split("[\r\n]", log.replace("\u200b", ""))
    return [line for line in lines if re.match(r"\s*::[\w-]+.*::", line) or "##[" in line]


def assert_inert(done):
    log = done.stdout + done.stderr
    assert not obeyed(log)
    assert "\x1b" not in log and "\x07" not in log


@pytest.fixture
def awkward(project):
    body = f"""
        import sys
        print({SAID!r}, torch.V)
        print({SAID!r}, file=sys.stderr)
        assert torch.V < (2,), {SAID!r}
    """
    return project.script(body, f"{NAME}.py")


def test_a_matrix_keeps_them_text_in_markdown_csv_and_the_log(project, awkward):
    done = project.command("matrix", awkward, "--releases", "1.5.1,2.0.0", "--out", "out")
    assert_inert(done)
    assert "<script>|`b`" in done.stdout and "<script>|`b`" in done.stderr
    markdown = Path("out/matrix.md").read_text()
    page = BeautifulSoup(MarkdownIt().enable("table").render(markdown), "html.parser")
    assert [entry.text for entry in page("td")] == [SHOWN, "pass", "wrong"]
    assert not page(["script", "code"]) and "\x1b" not in markdown
    with Path("out/matrix.csv").open(encoding="utf-8-sig", newline="") as table:
        assert {line["case"] for line in csv.DictReader(table)} == {f"'{SHOWN}"}

    assert_inert(project.command("report", "out", "--markdown"))
    as_json = project.command("report", "out", "--json")
    assert_inert(as_json)
    assert json.loads(as_json.stdout) == json.loads(Path("out/matrix.json").read_text())
    assert "##[group]g" in json.loads(as_json.stdout)["cells"][0]["stdout"]


@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_a_bisect_keeps_them_text(project, awkward, form):
    done = project.command("bisect", awkward, "--good=1.5.1", "--bad=2.0.0", *form)
    assert done.returncode == 0 and "::error::d" in done.stdout
    assert_inert(done)


def test_a_runs_whole_output_stays_text(project, awkward):
    done = project.command("run", awkward, "--release", "2.0.0")
    assert "\\::error::d" in done.stdout and "\\::add-mask::e" in done.stderr
    assert_inert(done)


def test_an_error_stays_text(project):
    done = project.command("bisect", f"gone\n{SAID}.py")
    assert done.returncode == 2 and "::error::d" in done.stderr
    assert_inert(done)


@pytest.mark.parametrize(
    "text", ["\u200b::error::", ":\u200b:error::", "#\u200b#[error]", "###[a]", ":\x1b[0m:error::"]
)
def test_invisible_characters_hide_no_command(text):
    assert not obeyed(printable(f"a\n{text}"))


def test_ordinary_text_is_printed_as_it_is():
    text = "at::native::sum\n::1 localhost\n## [x]\n  tests/a.py::test_b\n"
    assert printable(text) == text


def test_no_report_holds_the_home_folder_or_the_index(project, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    index = project.index.address.replace("://", f"://ada:{PASSWORD}@")
    config = Path("matrix.yaml")
    config.write_text(config.read_text().replace(project.index.address, index))
    host = project.index.address.split("/")[2]
    said = f"{tmp_path}/data, {index}, {project.index.address}/torch, {host} and {PASSWORD}"
    script = project.script(f"print({said!r})\nassert torch.V < (2,), {said!r}")
    answers = [
        project.command("matrix", tmp_path / "my project" / script, "--releases=1.5.1,2.0.0"),
        project.command("bisect", script, "--good=1.5.1", "--bad=2.0.0", "--markdown"),
        project.command("run", script, "--release=2.0.0", "--json"),
    ]
    readme = Path(project.write("README.md", f"{START}\n{END}\n"))
    update_readme(load(Path("torchwhen-report")), readme)
    files = [path.read_text() for path in (readme, *Path("torchwhen-report").iterdir())]
    assert all("~/data, " in answer.stdout for answer in answers)
    for text in (*files, *(answer.stdout for answer in answers)):
        assert not [private for private in (str(tmp_path), host, PASSWORD) if private in text]
