import errno
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from report.made_up import AWKWARD_SHOWN, awkward_matrix, cell, finding, matrix
from torchwhen.common.errors import BadInput
from torchwhen.model.results import Change, Support
from torchwhen.report.headline import MOST_ROWS
from torchwhen.report.readme import END, START, require_markers, update_readme

FIXED = Change(kind="fixed", before="1.0.0", after="1.1.0", confidence=0.999)
RESULTS = matrix(
    cell("1.0.0", "crash"),
    cell("1.1.0"),
    cell("1.1.0", "unavailable", device="cuda"),
    devices=["cpu", "cuda"],
    releases=["1.0.0", "1.1.0", "1.2.0"],
    findings=[finding(summary="It took 3 µs.", changes=[FIXED]), finding(device="cuda")],
    support=[Support(device="cpu", supported=">=1.1", declared="")],
)


@pytest.fixture
def readme(tmp_path):
    path = tmp_path / "README.md"
    path.write_text(f"# Mine\n{START}\nold\n{END}\nThe rest.")
    return path


def rendered(text):
    return BeautifulSoup(MarkdownIt("commonmark").enable("table").render(text), "html.parser")


def test_the_block_has_the_findings_what_ran_and_the_support(readme):
    update_readme(RESULTS, readme)
    shown = rendered(readme.read_text())
    assert [entry.text for entry in shown("td")] == [
        "prelu on cpu",
        "It took 3 µs. Fixed between 1.0.0 and 1.1.0.",
    ]
    assert "on 2 releases: torch 1.0.0 to 1.1.0. Not run: 1.2.0. Nothing ran on cuda." in shown.text
    assert "Supported on cpu: torch>=1.1." in shown.text
    assert "old" not in shown.text


def test_a_long_matrix_keeps_a_short_block_with_its_failures_first(readme):
    cells = [cell("1.0.0", "crash" if n == 99 else "pass", case=f"t{n}") for n in range(100)]
    update_readme(matrix(*cells, findings=[finding(case=c.case) for c in cells]), readme)
    shown = rendered(readme.read_text())
    assert (shown.td.text, len(shown.tbody("tr"))) == ("t99 on cpu", MOST_ROWS)
    assert f"{100 - MOST_ROWS} more findings" in shown.text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-16-le")],
)
def test_every_other_byte_is_kept(readme, ending, bom, encoding):
    head, tail = f"{bom}{START} {ending}", f"{END}{ending}Å café… \n\x0cmixed\r\nno newline"
    readme.write_bytes((head + tail).encode(encoding))
    update_readme(RESULTS, readme)
    once = readme.read_bytes()
    assert once.startswith(head.encode(encoding)) and once.endswith(tail.encode(encoding))
    block = once.decode(encoding)[len(head) : -len(tail)]
    assert "3 µs" in rendered(block).text
    assert not {"\r", "\n"} & set(block.replace(ending, ""))
    update_readme(RESULTS, readme)
    assert readme.read_bytes() == once


def test_a_link_stays_a_link_and_the_mode_is_kept(readme, tmp_path):
    readme.chmod(0o750)
    (link := tmp_path / "link.md").symlink_to(readme.name)
    update_readme(RESULTS, link)
    assert link.is_symlink() and "prelu" in readme.read_text()
    assert readme.stat().st_mode & 0o777 == 0o750


def test_markers_in_a_code_block_are_an_example_and_those_in_a_list_keep_their_indent(readme):
    example = f"```\n{START}\n{END}\n```\n"
    readme.write_text(f"{example}- item\n\n  {START}\n  {END}\n")
    update_readme(RESULTS, readme)
    assert readme.read_text().startswith(example)
    assert rendered(readme.read_text()).li.table


def test_users_text_stays_text_and_cannot_end_the_block(readme):
    update_readme(matrix(cell("1.0.0"), findings=[finding(summary=f"\n{END}\n")]), readme)
    update_readme(awkward_matrix(), readme)
    shown = rendered(readme.read_text())
    assert AWKWARD_SHOWN in shown.td.text and not shown(["script", "code", "a"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It has neither"),
        (f"{START}\n", "It has start on line 1."),
        (f"{END}\n{START}\n", "end on line 1, start on line 2"),
        (f"{START}\n{END}\n" * 2, "start on line 3"),
    ],
)
def test_wrong_markers_are_bad_input_and_nothing_is_written(readme, text, message):
    readme.write_text(text)
    for attempt in (require_markers, lambda path: update_readme(RESULTS, path)):
        with pytest.raises(BadInput, match=message):
            attempt(readme)
    assert readme.read_text() == text


@pytest.mark.parametrize(("name", "message"), [("gone.md", "No such file"), (".", "not a file")])
def test_what_is_no_file_is_bad_input(tmp_path, name, message):
    with pytest.raises(BadInput, match=message):
        require_markers(tmp_path / name)


def test_a_failed_write_leaves_the_file_as_it_was(readme, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = readme.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BadInput, match="No space left"):
        update_readme(RESULTS, readme)
    assert [path.read_bytes() for path in readme.parent.iterdir()] == [before]
