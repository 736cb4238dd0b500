from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from report.made_up import AWKWARD_SHOWN, awkward_matrix, cell, finding, matrix, timed
from torchwhen.report.markdown import MOST_COLUMNS, matrix_markdown
from torchwhen.results import CaseInfo, Change

RELEASES = [f"1.{minor}.0" for minor in range(56)]


def page(results, **options):
    parser = MarkdownIt("commonmark").enable("table")
    return BeautifulSoup(parser.render(matrix_markdown(results, **options)), "html.parser")


def tables(results):
    return [
        [[entry.text for entry in row(["th", "td"])] for row in table("tr")]
        for table in page(results)("table")
    ]


def test_findings_come_first_with_caveats_links_and_the_reports_claim():
    change = Change(
        kind="fixed", before="1.0.0", after="1.2.0", untested=["1.1.0"], compare="https://x.org/c"
    )
    shown = page(
        matrix(
            cell("1.0.0", "crash"),
            cases=[CaseInfo(name="prelu", reported="0.4.0 crashes", link="javascript:alert(1)")],
            findings=[finding(changes=[change], notes=["A note."], not_run=["1.3.0"])],
        )
    )
    first = shown.text.split("Releases on cpu")[0]
    assert "Fixed between 1.0.0 and 1.2.0. Between them, 1.1.0 could not be judged." in first
    assert "Reported, not measured: 0.4.0 crashes" in first
    assert all(part in first for part in ["It changed.", "A note.", "Not run: 1.3.0."])
    assert [link["href"] for link in shown("a")] == ["https://x.org/c"]


def test_equal_neighbours_fold_in_version_order():
    cells = [cell(r, "pass" if n < 10 else "crash") for n, r in enumerate(RELEASES)]
    assert tables(matrix(*reversed(cells))) == [
        [["case", "1.0.0 to 1.9.0", "1.10.0 to 1.55.0"], ["prelu", "pass", "crash"]]
    ]


def test_a_fold_stops_at_a_release_that_did_not_run():
    results = matrix(
        cell("1.0.0"), cell("1.2.0"), cell("1.3.0", "unavailable"), releases=RELEASES[:4]
    )
    assert tables(results)[0][1] == ["prelu", "pass", "·", "pass", "unavailable"]
    assert "·: not run" in page(results).text


def test_a_range_says_which_releases_it_covers():
    results = matrix(cell("1.4.0"), cell("1.5.1"), cell("1.6.0"))
    assert "only the releases in this list: 1.4.0, 1.5.1, 1.6.0." in page(results).text


def test_columns_that_do_not_fold_are_split_over_narrow_tables():
    found = tables(matrix(*(cell(r, ["pass", "wrong"][n % 2]) for n, r in enumerate(RELEASES))))
    assert all(len(table[0]) <= MOST_COLUMNS + 1 for table in found)
    assert [release for table in found for release in table[0][1:]] == RELEASES


def test_only_flaky_cells_show_their_counts():
    cells = [cell(RELEASES[k], "crash", matching=k, attempts=5) for k in (2, 5)]
    assert tables(matrix(*cells))[0][1] == ["prelu", "crash 2 of 5", "crash"]


def test_rows_follow_the_declared_order_and_keep_a_case_that_never_ran():
    cases = [CaseInfo(name="prelu", variants={"z": "", "a": "", "big": ""}), CaseInfo(name="1.10")]
    results = matrix(*(cell("1.0.0", variant=v) for v in ["a", None, "z"]), cases=cases)
    assert [row[0] for row in tables(results)[0][1:]] == ["prelu", "prelu [z]", "prelu [a]", "1.10"]


def test_a_device_where_nothing_could_run_takes_one_line():
    cells = [cell(r, "unavailable", device="cuda", detail="no GPU") for r in RELEASES]
    text = matrix_markdown(matrix(*cells, devices=["cuda"]))
    assert text.endswith("## Releases on cuda\n\nNothing ran. Unavailable: no GPU\n")


def test_each_reason_is_listed_once_with_what_it_covers():
    old = [cell(r, "unavailable", detail="no wheel", case=c) for r in RELEASES[:3] for c in "ab"]
    large = cell("1.3.0", "unavailable", detail="needs 12 GB", case="b", variant="big")
    assert [item.text for item in page(matrix(*old, large, cell("1.3.0", case="a")))("li")] == [
        "Unavailable for 1.0.0 to 1.2.0: no wheel",
        "Unavailable for b [big]: needs 12 GB",
    ]


def test_a_kernels_table_has_medians_but_no_time_for_a_wrong_result():
    results = matrix(
        timed("1.0.0", 1, 2, 9),
        timed("1.1.0", 0.1, outcome="wrong"),
        timed("1.2.0", 3, peak=None),
        kernel=True,
    )
    assert tables(results)[1] == [
        ["release", "time", "peak memory"],
        ["1.0.0", "2 s", "2 MB"],
        ["1.1.0", "wrong", "wrong"],
        ["1.2.0", "3 s", "not measured"],
    ]
    assert (len(page(results)("img")), len(page(results, plots=False)("img"))) == (2, 0)


def test_users_text_stays_text():
    shown = page(awkward_matrix())
    assert not shown(["script", "a"])
    assert len(shown("code")) == 1  # the diff
    assert shown.h3.text == AWKWARD_SHOWN
    assert shown.text.count("<script>") == shown.text.count(AWKWARD_SHOWN)
    assert tables(awkward_matrix())[0][1][1:] == ["pass", "unavailable"]


def test_an_empty_matrix_says_that_nothing_ran():
    assert "Nothing ran." in matrix_markdown(matrix())
