import random

from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from report.made_up import AWKWARD_SHOWN, awkward_matrix, cell, finding, matrix, timed
from torchwhen.model.results import CaseInfo, Change, News, Support, Verdict
from torchwhen.report.comment import verdict_markdown
from torchwhen.report.markdown import matrix_markdown

SUMMARY_BYTES = 2**20  # what GitHub takes as a job summary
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


def test_where_columns_do_not_fold_each_row_has_its_own_ranges():
    cells = [
        cell(release, "crash" if 3 * row <= n < 3 * row + 3 else "pass", case=f"c{row}")
        for row in range(12)
        for n, release in enumerate(RELEASES)
        if n != 50
    ]
    ((header, _, second, *_),) = tables(matrix(*cells, releases=RELEASES))
    assert dict(zip(header, second, strict=True)) == {
        "case": "c1",
        "fails on": "crash: 1.3.0 to 1.5.0",
        "passes on": "1.0.0 to 1.2.0, 1.6.0 to 1.49.0, 1.51.0 to 1.55.0",
        "not judged on": "not run: 1.50.0",
    }


def test_passing_ranges_hold_exactly_the_releases_that_passed():
    chance, states = random.Random(0), ["pass"] * 9 + ["crash", "unavailable", "unsupported", None]
    drawn = {(f"c{n}", r): chance.choice(states) for n in range(20) for r in RELEASES}
    cells = [cell(r, outcome, case=case) for (case, r), outcome in drawn.items() if outcome]
    claimed = set()
    for case, _, passes, _ in tables(matrix(*cells, releases=RELEASES[::2]))[0][1:]:
        for ends in (span.split(" to ") for span in passes.split(", ")):
            span = RELEASES[RELEASES.index(ends[0]) : RELEASES.index(ends[-1]) + 1]
            claimed |= {(case, release) for release in span}
    assert claimed == {place for place, outcome in drawn.items() if outcome == "pass"}


def test_long_release_names_are_in_version_order():
    names = ["2.1.0", "2.1.0+own", "2.17.0.dev20270102", "2.17.0rc1"]
    cells = [cell(name, ["pass", "error"][n % 2]) for n, name in enumerate(names)]
    assert tables(matrix(*reversed(cells)))[0][0][1:] == names


def test_equal_tests_share_a_line_and_a_finding_with_the_failing_ones_first():
    tests = [f"tests/test_a.py::test_b[{n}]" for n in range(1000)]
    cells = [
        cell(release, "wrong" if n >= 997 and release == "1.1.0" else "pass", case=name)
        for n, name in enumerate(tests)
        for release in RELEASES[:2]
    ]
    findings = [finding(case=group[0], tests=group) for group in (tests[:997], tests[997:])]
    results = matrix(*cells, findings=findings)
    assert tables(results)[0][1:] == [
        [f"{tests[997]} and 2 more", "pass", "wrong"],
        [f"{tests[0]} and 996 more", "pass", "pass"],
    ]
    shown = page(results)
    assert [heading.text for heading in shown("h3")] == [tests[997], tests[0]]
    assert "this test and 2 more" in shown.text
    assert shown.details.text.split()[-3:] == tests[997:]


def test_the_page_fits_a_job_summary_and_says_what_it_left_out():
    long, names = "é" * 1000, [f"{n} {'é' * 300}" for n in range(256)]
    cells = [
        timed(release, 1, case=name, device=device, outcome=["pass", "crash"][n >> bit & 1])
        for n, name in enumerate(names + [f"{name}+" for name in names])
        for bit, release in enumerate(RELEASES[:8])
        for device in ("cpu", "cuda")
    ]
    cells += [
        cell("2.0.0", "unavailable", case=name, device=device, detail=name)
        for name in names
        for device in ("cpu", "cuda")
    ]
    results = matrix(
        *cells,
        kernel=True,
        findings=[finding(case=name, summary=long) for name in names],
        notes=[long] * 100,
        baseline="2027-01-01",
        news=[News(kind="break", text=long, release="1.0.0")] * 100,
        support=[Support(device="cpu", supported=">=2", notes=[long] * 100)],
    )
    text = matrix_markdown(results)
    assert SUMMARY_BYTES * 0.8 < len(text.encode()) < SUMMARY_BYTES
    assert all(f"more {noun}s.*" in text for noun in ("note", "item", "case", "row", "kernel"))
    assert "Supported on cpu: torch>=2." in text


def test_news_comes_first_with_breaks_on_top():
    news = [News(kind=kind, text=f"<{kind}>", release="1.0.0") for kind in ("release", "break")]
    shown = page(matrix(baseline="2027-01-01T00:00:00+00:00", news=news))
    assert shown.h2.text == "New since 2027-01-01"
    assert [item.text for item in shown("li")] == ["Break: <break>", "Release: <release>"]
    assert "Nothing is new." in page(matrix(baseline="2027-01-01")).text
    assert "new" not in page(matrix()).text.lower()


def test_a_page_and_a_comment_link_the_narrowest_commits_and_end_with_the_support():
    nightlies = Change(kind="fixed", before="2.0.dev1", after="2.0.dev2", compare="https://x.org/n")
    bare = Change(kind="fixed", before="1.0.0", after="2.1.0+own", tests=["a.py::test_b"])
    narrowed = bare.model_copy(update={"nightlies": nightlies, "compare": "https://x.org/wide"})
    found = finding(changes=[bare, narrowed])
    support = [Support(device="cpu", supported=">=2,!=2.1.*,<3", declared=">=1")]
    verdict = Verdict(**dict(found), date="", about=CaseInfo(name="prelu"), support=support)
    comment = BeautifulSoup(MarkdownIt().render(verdict_markdown(verdict)), "html.parser")
    for shown in (comment, page(matrix(findings=[found], support=support))):
        assert [link["href"] for link in shown("a")] == ["https://x.org/n"]
        assert "In a.py::test_b. Among the nightlies, it is between 2.0.dev1 and" in shown.text
        assert shown.text.endswith("torch>=2,!=2.1.*,<3. Declared: torch>=1.\n")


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


def test_an_inconclusive_finding_says_so():
    assert "Inconclusive. It" in page(matrix(findings=[finding(status="inconclusive")])).text
