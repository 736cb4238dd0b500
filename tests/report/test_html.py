from typing import get_args

import pytest
from bs4 import BeautifulSoup

from report.made_up import AWKWARD_SHOWN, awkward_matrix, cell, finding, matrix
from torchwhen.report.html import matrix_html
from torchwhen.report.publish import publish
from torchwhen.results import CaseInfo, Change, Outcome, Setup


def page(results):
    return BeautifulSoup(matrix_html(results, {}), "html.parser")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    path = publish(awkward_matrix(), tmp_path_factory.mktemp("report"))[1]
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_findings_come_before_the_grid_and_link_only_to_the_web():
    change = Change(kind="fixed", before="1.0.0", after="1.1.0", compare="https://x.org/c")
    case = CaseInfo(name="prelu", reported="0.4.0 crashes", link="javascript:alert(1)")
    shown = page(matrix(cell("1.0.0"), cases=[case], findings=[finding(changes=[change])]))
    first = shown.main.section
    assert "Fixed between 1.0.0 and 1.1.0." in first.text
    assert "Reported, not measured: 0.4.0 crashes" in first.text
    assert [link["href"] for link in first("a")] == ["https://x.org/c"]


def test_every_outcome_and_not_run_differ_without_colour():
    cells = [cell(f"1.{n}.0", outcome) for n, outcome in enumerate(get_args(Outcome))]
    entries = page(matrix(*cells, releases=["1.10.0"])).select(".grid td")
    assert len({entry.text for entry in entries}) == len(cells) + 1
    assert entries[-1]["title"] == "not run"


def test_a_cell_opens_its_own_evidence():
    setup = Setup(
        build="slim", wheel="t.whl", source="pypi", python="3.8", dependencies={"a": "1"}, host="h"
    )
    texts = {"detail": "SIGSEGV", "stack": "line 7", "stdout": "said", "stderr": "warned"}
    flaky = cell("1.1.0", "crash", matching=2, attempts=5, setup=setup, **texts)
    shown = page(matrix(cell("1.0.0"), flaky, cell("1.1.0", device="cuda")))
    button = shown.select_one("td.crash button")
    evidence = shown.find(id=button["popovertarget"])
    assert "2/5" in button.text
    assert evidence.has_attr("popover")
    assert all(t in evidence.text for t in ["crash 2 of 5", "t.whl", "3.8, a 1", *texts.values()])


def test_a_device_where_nothing_could_run_gives_its_reason_once():
    cells = [cell(f"1.{n}.0", "unavailable", detail="no GPU") for n in range(5)]
    assert page(matrix(*cells)).text.count("no GPU") == 1


def test_users_text_stays_text(awkward):
    assert not awkward("script")
    assert awkward.h3.text == AWKWARD_SHOWN
    assert [block.text for block in awkward("pre")] == [AWKWARD_SHOWN] * 4
    assert awkward.select_one(".plot")["aria-label"] == f"{AWKWARD_SHOWN} on cpu: time"


def test_the_page_holds_its_plots_and_refers_to_nothing_outside(awkward):
    assert len(awkward("svg")) == 2
    for tag in awkward.find_all():
        for name in {"href", "src", "xlink:href"} & set(tag.attrs):
            assert tag[name].startswith(("#", "data:"))
    assert "url(" not in awkward.style.text


def test_ids_are_unique_across_plots(awkward):
    ids = [tag["id"] for tag in awkward(id=True)]
    assert len(ids) == len(set(ids))
