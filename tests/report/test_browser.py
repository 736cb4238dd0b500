"""The page in real Chromium. Every test also fails on a console message or a request."""

import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import chromium
from report.made_up import AWKWARD, AWKWARD_SHOWN, awkward_matrix, cell, finding, matrix, timed
from torchwhen.model.results import CaseInfo, Change, News, Setup, Support
from torchwhen.report.publish import load, publish

pytestmark = pytest.mark.skipif(not chromium.PROGRAM, reason=chromium.MISSING)

PHONE = {"width": 375, "height": 667}
WIDE = {"width": 1440, "height": 900}
NIGHTLY = "2.17.0.dev20270102"
RELEASES = ["1.0.0", "1.1.0", "2.0.0", NIGHTLY]


def sample():
    setup = Setup(
        build="slim", wheel="t.whl", source="pypi", python="3.8", dependencies={"a": "1"}, host="h"
    )
    texts = {"detail": "SIGSEGV", "stack": "line 7", "stdout": "said", "stderr": "warned"}
    again = "torchwhen run prelu --release 1.1.0"
    fixed = Change(kind="fixed", before="1.1.0", after="2.0.0", compare="https://x.org/c")
    slower = Change(kind="slower", before="1.1.0", after="2.0.0")
    return matrix(
        cell("1.0.0"),
        cell("1.1.0", "crash", matching=2, attempts=5, setup=setup, command=again, **texts),
        cell("2.0.0"),
        cell("1.0.0", "unavailable", case="norm", detail="no wheel"),
        cell("1.1.0", case="norm"),
        cell("2.0.0", "wrong", case="norm"),
        *(timed(release, 1, 2, case="conv") for release in RELEASES),
        *(
            cell(release, outcome, device="cuda", stdout="on the GPU")
            for release, outcome in zip(
                RELEASES, ["error", "timeout", "oom", "unsupported"], strict=True
            )
        ),
        cases=[
            CaseInfo(name="prelu", title="A weight's gradient", reported="fails on 0.4.0"),
            CaseInfo(name="norm"),
            CaseInfo(name="conv", kernel=True),
        ],
        findings=[
            finding(changes=[fixed], command="torchwhen bisect prelu"),
            finding(case="conv", metric="time", changes=[slower]),
            finding(case="norm", status="inconclusive"),
        ],
        support=[Support(device="cpu", supported="<2")],
        baseline="2027-01-01",
        news=[
            News(kind="release", text="It is out.", release=NIGHTLY),
            News(kind="break", text="It broke.", release="2.0.0", case="norm", device="cpu"),
        ],
    )


def awkward():
    """With a project's and a baseline's text too."""
    usual, tests = awkward_matrix(), (AWKWARD, f"{AWKWARD}::<!--<script>")
    more = {
        "findings": (*usual.findings, finding(case=AWKWARD, tests=tests)),
        "support": (Support(device="cpu", supported=AWKWARD, declared=AWKWARD, notes=[AWKWARD]),),
        "baseline": AWKWARD,
        "news": (News(kind="fix", text=AWKWARD, release="2.0.0"),),
        "cells": (*usual.cells, cell("1.0.0", "error", case=tests[1], detail=tests[1])),
    }
    return usual.model_copy(update=more)


def many_tests():
    names = [f"tests/test_a_long_file_name.py::TestClass::test_it[{n}]" for n in range(150)]
    cells = [cell(f"2.{n}.0", case=c, stdout=f"{c} said") for c in names for n in range(56)]
    cells.append(cell("2.55.0", "wrong", case=names[70], stdout="the only failure"))
    return matrix(*cells, findings=[finding(case=names[69], tests=names[69:71], command="both")])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    committed = Path(__file__).parents[2] / "reports" / "pairwise-deep"
    made = {
        "sample": sample(),
        "awkward": awkward(),
        "many": many_tests(),
        "empty": matrix(),
        "committed": load(committed),
    }
    return {name: publish(data, tmp_path_factory.mktemp(name))[1] for name, data in made.items()}


@pytest.fixture(scope="module")
def browser():
    with chromium.launch() as launched:
        yield launched


@pytest.fixture
def complaints():
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def visit(browser, pages, complaints):
    def open_page(name="sample", **options):
        address = pages[name].as_uri()
        page = browser.new_page(**{"viewport": WIDE, "offline": True, **options})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda sent: sent.url == address or complaints.append(sent.url))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()


def square(page, row, column, device="cpu"):
    return page.locator(f"#{device} tbody tr").nth(row).locator("td").nth(column)


def names(page):
    return page.locator("#cpu tbody tr:not([hidden]) th").all_text_contents()


def press(page, *keys):
    """The row and column that then have the focus, counting the headers; None outside a grid."""
    for key in keys:
        page.keyboard.press(key)
    return page.evaluate("""() => {
        const cell = document.activeElement;
        return cell.closest(".grid") && [cell.parentElement.rowIndex, cell.cellIndex];
    }""")


def uncovered(locator):
    return locator.evaluate("""cell => {
        const {left, right, top, bottom} = cell.getBoundingClientRect();
        const corners = [[left + 2, top + 2], [right - 2, bottom - 2]];
        return corners.every(([x, y]) => cell.contains(document.elementFromPoint(x, y)));
    }""")


def test_search_finds_names_titles_and_failures(visit):
    page = visit()
    for typed, found in [("NOR", ["norm"]), ("gradient sigsegv", ["prelu"]), (".*", [])]:
        page.get_by_label("Search").fill(typed)
        assert names(page) == found
    page.keyboard.press("Enter")
    expect(page.locator("#cpu").get_by_text("No row matches.")).to_be_visible()
    expect(page.locator("#cpu").get_by_role("status")).to_have_text("0 of 3 rows")


def test_filters_judge_only_the_chosen_releases_and_can_be_reset(visit):
    page = visit()
    for choice, found in {
        "rows that fail": ["prelu", "norm"],
        "rows that still fail": ["norm"],
        "rows with something new": ["norm"],
        "unavailable": ["norm"],
        "not run": ["prelu", "norm"],
        "rows that change": ["prelu", "norm", "conv"],
    }.items():
        page.locator("#show").select_option(label=choice)
        assert names(page) == found, choice
    page.locator("#to").select_option("1.1.0")
    assert names(page) == ["prelu"]  # from unavailable to pass is no change
    expect(page.locator("#cpu thead th:visible")).to_have_text(["case", "1.0.0", "1.1.0"])
    page.locator("#from").select_option("2.0.0")  # the ends may come in either order
    expect(page.locator("#cpu thead th:visible")).to_have_text(["case", "1.1.0", "2.0.0"])
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#cpu td:visible")).to_have_count(12)


def test_a_cell_opens_its_own_evidence_and_copies_its_command(visit):
    page = visit(permissions=["clipboard-read", "clipboard-write"])
    dialog = page.get_by_role("dialog")
    square(page, 0, 1).click()
    shown = dialog.inner_text()
    for text in ["prelu on 1.1.0, cpu", "crash in 2 of 5", "SIGSEGV", "t.whl", "3.8", "a 1"]:
        assert text in shown
    again = "torchwhen run prelu --release 1.1.0"
    expect(dialog.locator("pre")).to_have_text([again, "line 7", "said", "warned"])
    dialog.get_by_role("button", name="Copy").click()
    expect(dialog).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == again

    dialog.get_by_role("button", name="2.0.0").click()
    expect(dialog.locator("pre")).to_have_text(["torchwhen bisect prelu"])  # it has none of its own
    dialog.get_by_role("button", name=NIGHTLY).click()
    expect(dialog).to_contain_text("not run, so nothing is known")
    dialog.get_by_role("button", name="Close").click()
    expect(square(page, 0, 3)).to_be_focused()

    square(page, 2, 2).click()
    expect(dialog).to_contain_text("Slower between 1.1.0 and 2.0.0")
    press(page, "Escape")

    square(page, 0, 1, "cuda").dblclick()
    expect(dialog.locator("pre")).to_have_text(["on the GPU"])
    page.mouse.click(2, 2)
    expect(square(page, 0, 1, "cuda")).to_be_focused()


def test_the_keyboard_reaches_and_opens_every_cell(visit):
    page = visit()
    page.get_by_role("button", name="Reset").focus()
    assert press(page, "Tab") == [1, 0]
    assert press(page, "ArrowLeft", "ArrowUp") == [1, 0]
    assert press(page, "Enter") is None
    expect(page.get_by_role("dialog")).to_contain_text("Fixed between 1.1.0 and 2.0.0.")
    assert press(page, "Escape", "ArrowRight", "ArrowRight", "ArrowDown") == [2, 2]
    press(page, "Space")
    expect(page.get_by_role("dialog")).to_contain_text("norm on 1.1.0")
    assert press(page, "Escape", "End", "ArrowRight") == [2, 4]
    assert press(page, "PageDown", "Home") == [3, 0]
    assert press(page, "Control+Home") == [1, 0]
    assert press(page, "Control+End") == [3, 4]
    # A grid is one stop for Tab, and remembers its cell.
    assert press(page, "Shift+Tab") is None
    assert press(page, "Tab") == [3, 4]
    assert press(page, "Tab") == [1, 0]
    expect(page.locator("#cuda :focus")).to_have_count(1)


def test_the_keyboard_passes_over_what_a_filter_hides(visit):
    page = visit()
    square(page, 1, 0).click()
    press(page, "Escape")
    page.get_by_label("Search").fill("l")  # prelu alone
    page.locator("#from").select_option("2.0.0")
    page.get_by_role("button", name="Reset").focus()
    assert press(page, "Tab", "ArrowRight", "ArrowDown") == [1, 3]
    assert press(page, "ArrowLeft") == [1, 0]


def test_a_large_grid_on_a_phone_keeps_its_headers_and_its_focus_in_sight(visit):
    page = visit("many", viewport=PHONE, has_touch=True)
    square(page, 0, 55).tap()
    expect(page.locator("dialog pre")).to_have_text(["both", "the only failure"])
    assert press(page, "Escape", "Control+End") == [150, 56]
    assert uncovered(page.locator(":focus"))
    assert press(page, "PageUp", "PageUp", *["ArrowLeft"] * 12) == [130, 44]
    for part in (":focus", "tr:focus-within th", "thead th:nth-child(45)"):
        assert uncovered(page.locator(part)), part
    press(page, "Enter")
    expect(page.locator("dialog pre")).to_have_text(re.compile(r"\[129\] said"))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize(("scheme", "viewport"), [("light", WIDE), ("dark", PHONE)])
def test_axe_finds_nothing(visit, scheme, viewport):
    page = visit(color_scheme=scheme, viewport=viewport)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    square(page, 0, 1).click()
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()


def test_hostile_text_stays_text(visit):
    page = visit("awkward")
    assert page.locator("script").count() == 2  # the page's own, and its data
    assert page.locator(".name").first.text_content() == AWKWARD_SHOWN
    assert page.locator(".plot").first.get_attribute("aria-label").startswith(AWKWARD_SHOWN)
    assert page.locator("#news p").text_content() == f"Fix {AWKWARD_SHOWN}"
    page.get_by_label("Search").fill("<!--")
    assert names(page) == [f"{AWKWARD_SHOWN}::<!--<script>"]
    page.get_by_label("Search").clear()
    square(page, 0, 0).click()
    assert page.locator("dialog pre").all_text_contents() == [AWKWARD_SHOWN] * 4
    assert AWKWARD_SHOWN in page.locator("dialog h2").text_content()
    assert page.locator("a:not([href^='#']), dialog script").count() == 0


def test_the_policy_stops_markup_that_the_page_did_not_write(visit, pages, complaints):
    added = "<script>document.title = 'ran'</script><p id=added style='display: none'>x</p>"
    pages["tampered"] = pages["empty"].with_name("tampered.html")
    pages["tampered"].write_bytes(pages["empty"].read_bytes() + added.encode())
    page = visit("tampered")
    assert page.title() == "PyTorch compatibility"
    expect(page.locator("#added")).to_be_visible()
    assert ["Content Security Policy" in text for text in complaints] == [True, True]
    complaints.clear()


def test_without_a_script_the_findings_and_the_grid_still_read(visit):
    page = visit(java_script_enabled=False)
    expect(page.get_by_label("Search")).to_be_hidden()
    expect(page.locator("#cpu td:visible")).to_have_count(12)
    page.locator(".entry summary").first.click()
    expect(page.get_by_role("link", name="Upstream commits")).to_be_visible()


def test_a_real_runs_plots_follow_the_dark_scheme(visit):
    page = visit("committed", color_scheme="dark")
    ink = page.evaluate("getComputedStyle(document.body).color")
    assert ink == "rgb(230, 237, 243)"
    expect(page.locator(".plot text").first).to_have_css("fill", ink)
