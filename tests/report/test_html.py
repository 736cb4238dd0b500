"""The page as written. test_browser.py uses it."""

from typing import get_args

import pytest
from bs4 import BeautifulSoup

from report.made_up import HALVED, awkward_matrix, cell, finding, matrix
from torchwhen.model.results import CaseInfo, Change, News, Outcome, Support
from torchwhen.report.html import matrix_html
from torchwhen.report.publish import publish

FIXED = Change(kind="fixed", before="1.0.0", after="1.1.0")


def page(results):
    return BeautifulSoup(matrix_html(results, {}), "html.parser")


def texts(shown, selector):
    return [" ".join(tag.text.split()) for tag in shown.select(selector)]


def changed(**fields):
    return finding(changes=[FIXED.model_copy(update=fields)])


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    path = publish(awkward_matrix(), tmp_path_factory.mktemp("report"))[1]
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_findings_come_before_the_grid_and_link_only_to_the_web():
    case = CaseInfo(name="prelu", reported="0.4.0 crashes", link="javascript:alert(1)")
    shown = page(matrix(cell("1.0.0"), cases=[case], findings=[changed(compare="https://x.org/c")]))
    first = shown.main.section
    assert "Fixed between 1.0.0 and 1.1.0." in first.text
    assert "Reported, not measured: 0.4.0 crashes" in first.text
    assert [link["href"] for link in first("a")] == ["https://x.org/c"]


def test_cases_are_grouped_with_changes_first_and_a_missing_gpu_unsettles_none():
    findings = [
        finding(case="steady", status="no-change", summary="Passes."),
        finding(case="steady", status="inconclusive", device="cuda"),
        finding(case="noisy", status="inconclusive"),
        finding(case="broken", status="no-change", failure="crash"),
        changed(),
    ]
    shown = page(matrix(cell("1.0.0"), findings=findings))
    assert texts(shown, "#findings :is(h3, .name)") == [
        *["Changed between releases 1", "prelu", "Fails wherever it ran 1", "broken"],
        *["Inconclusive 1", "noisy", "No change 1", "steady"],
    ]
    assert texts(shown, ".chip")[-2:] == ["cpu: Passes.", "cuda: did not run"]


def test_a_short_verdict_claims_no_more_than_the_long_one():
    step = HALVED.model_copy(update={"floored": True})
    shown = page(matrix(findings=[changed(kind="faster", step=step, rivals=["numpy"])]))
    assert texts(shown, ".chip") == ["Faster ≤0.5x 1.0.0 → 1.1.0, with a rival cause"]


def test_nightlies_narrow_a_change_and_its_link():
    nightlies = Change(
        kind="fixed", before="1.1.0.dev1", after="1.1.0.dev2", compare="https://x.org/narrow"
    )
    found = changed(compare="https://x.org/wide", nightlies=nightlies, tests=["test_a"])
    story = page(matrix(findings=[found])).select_one(".story")
    assert "between 1.1.0.dev1 and 1.1.0.dev2" in story.text
    assert "In test_a." in story.text
    assert [link["href"] for link in story("a")] == ["https://x.org/narrow"]


def test_support_and_news_lead_the_findings():
    news = [
        News(kind="release", text="1.1.0 is out.", release="1.1.0"),
        News(kind="break", text="It broke.", release="1.1.0", case="prelu", device="cpu"),
    ]
    support = [Support(device="cpu", supported="<1.1", declared=">=1", notes=["Too wide."])]
    cells = cell("1.0.0"), cell("1.1.0", "crash")
    shown = page(matrix(*cells, support=support, baseline="2027-01-01T10:00:00+00:00", news=news))
    assert texts(shown, "#findings :is(h3, p)")[:5] == [
        "Supported on cpu: torch<1.1. Declared: torch>=1.",
        "Too wide.",
        "New since 2027-01-01",
        "Release 1.1.0 is out.",
        "Break It broke.",
    ]
    assert texts(shown, "thead th") == ["case", "1.0.0", "1.1.0 new"]
    assert [entry["aria-label"] for entry in shown("td")] == ["pass", "crash, new break"]


@pytest.mark.parametrize("baseline", [None, "2027-01-01"])
def test_only_a_run_with_a_baseline_says_that_nothing_is_new(baseline):
    shown = page(matrix(cell("1.0.0"), baseline=baseline))
    assert ("Nothing is new." in shown.text) == bool(baseline)


def test_among_many_tests_the_failing_come_first_and_share_a_finding():
    names = [f"a.py::test[{n}::x]" for n in range(120)]
    cells = [cell("1.0.0", "wrong" if n > 117 else "pass", case=c) for n, c in enumerate(names)]
    shown = page(matrix(*cells, findings=[finding(case=names[118], tests=names[118:])]))
    assert texts(shown, ".name") == [f"{names[118]} and 1 more test"]
    assert texts(shown, "tbody th") == names[118:] + names[:118]
    assert set(texts(shown, "tbody small")) == {"a.py::"}
    assert [bool(row["data-entries"]) for row in shown.tbody("tr")[:3]] == [True, True, False]


def test_every_outcome_and_not_run_differ_without_colour():
    cells = [cell(f"1.{n}.0", outcome) for n, outcome in enumerate(get_args(Outcome))]
    entries = page(matrix(*cells, releases=["1.10.0"])).select(".grid td")
    assert len({entry.text for entry in entries}) == len(cells) + 1
    assert entries[-1]["aria-label"] == "not run"


def test_a_step_in_time_or_memory_shows_on_the_release_that_brought_it():
    findings = [changed(kind="faster"), changed(kind="grew"), changed(kind="shrank", after="1.2.0")]
    shown = page(matrix(cell("1.0.0"), cell("1.1.0"), cell("1.2.0"), findings=findings))
    assert texts(shown, "td") == texts(shown, ".legend .sign") == ["✓", "▲", "▼"]
    assert shown("td")[1]["aria-label"] == "pass, faster, grew"


def test_a_device_where_nothing_could_run_gives_its_reason_once():
    cells = [cell(f"1.{n}.0", "unavailable", detail="no GPU") for n in range(5)]
    assert matrix_html(matrix(*cells), {}).count("no GPU") == 1


def test_the_page_holds_its_plots_and_refers_to_nothing_outside(awkward):
    assert len(awkward("svg")) == 2
    for tag in awkward.find_all():
        for name in {"href", "src", "xlink:href"} & set(tag.attrs):
            assert tag[name].startswith(("#", "data:"))
    assert "url(" not in awkward.style.text


def test_ids_are_unique_across_plots(awkward):
    ids = [tag["id"] for tag in awkward(id=True)]
    assert len(ids) == len(set(ids))
