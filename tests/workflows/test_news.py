import pytest

from report import made_up
from torchwhen.model.results import CaseInfo, Cell, Change, Finding, Matrix, Step, Support
from torchwhen.report.news import reason_to_fail, with_news
from torchwhen.report.publish import load, publish

OUTCOMES = {".": "pass", "c": "crash", "w": "wrong", "u": "unsupported", "-": "unavailable"}


def matrix(row, **more):
    """A release for each letter. `?` did not run, a space was not asked for, `f` is flaky."""
    cells = [
        Cell(
            case="bug",
            release=f"1.{n}.0",
            device="cpu",
            outcome=OUTCOMES.get(letter, "crash"),
            attempts=9 if letter == "f" else 1,
            matching=1,
        )
        for n, letter in enumerate(row)
        if letter not in "? "
    ]
    releases = [f"1.{n}.0" for n, letter in enumerate(row) if letter != " "]
    fields = {"date": "2025-01-01", "host": "", "devices": ["cpu"], "cases": [], "findings": []}
    return Matrix(releases=releases, cells=cells, **fields | more)


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ("..c", "..c", []),
        ("..", "...", ["release 2"]),
        ("..", "..cc", ["release 2", "release 3", "break 2"]),
        (".c", ".cc", ["release 2"]),
        (".c", "  c", ["release 2"]),
        ("..", "  c", ["release 2", "break 2"]),
        (".c", ".cw", ["release 2", "break 2"]),
        (".c", ".c.", ["release 2", "fix 2"]),
        (".c", ".c-", ["release 2"]),
        ("....", ".ccc", ["break 1"]),
        (".cc", ".c.", ["fix 2"]),
        (".cc", ".-?", []),
        (".c", ".w", []),
        (".f", "..", []),
        ("uu", "uu.", ["release 2"]),
        (".?c", ".cc", []),
        ("..?", "..c", ["break 2"]),
        ("..-", "..c", ["break 2"]),
        ("??", ".c", []),
        ("??", "..c", ["release 2", "break 2"]),
    ],
)
def test_what_counts_as_news(before, now, expected):
    result = with_news(matrix(now), matrix(before))
    assert [f"{item.kind} {item.release[2]}" for item in result.news] == expected
    assert bool(reason_to_fail(result, "new")) == any("break" in each for each in expected)


@pytest.mark.parametrize("release", ["1.0.0", "2.0.0"])
@pytest.mark.parametrize(
    ("row", "breaks"),
    [
        ("tests/a.py", True),
        ("pytest", True),
        ("pytest (outside its tests)", True),
        ("tests/new.py", False),
        ("tests/a.py::test_new", False),
    ],
)
def test_a_failure_that_takes_the_place_of_passing_tests_is_a_break(row, breaks, release):
    def project(cell):
        support, cases = [Support(device="cpu", supported=None)], [CaseInfo(name="pytest")]
        return made_up.matrix(cell, releases=[cell.release], support=support, cases=cases)

    before = project(made_up.cell("1.0.0", case="tests/a.py::test_a"))
    now = project(made_up.cell(release, "error", case=row))
    assert bool(reason_to_fail(with_news(now, before), "new")) == breaks


def test_rendering_a_kept_baseline_leaves_the_newer_run_beside_it(project):
    publish(matrix(".c"), out := project.folder / "out")
    project.write("out/old.json", matrix("..").to_json())
    done = project.command("report", "out/old.json")
    assert done.returncode == 2 and "would overwrite out/matrix.json" in done.stderr
    assert load(out) == matrix(".c")


def test_a_step_is_news_only_on_a_new_release():
    step = Step(ratio=3, low=2, high=4, before_value=1, after_value=3)
    steps = [
        Change(kind="slower", before=f"1.{n}.0", after=f"1.{n + 1}.0", step=step) for n in (0, 1)
    ]
    finding = Finding(
        case="bug", device="cpu", metric="time", status="found", summary="", changes=steps
    )
    news = with_news(matrix("...", findings=[finding]), matrix("..")).news
    assert [(item.kind, item.release) for item in news] == [
        ("release", "1.2.0"),
        ("break", "1.2.0"),
    ]


def test_any_minds_failures_but_not_what_could_not_run():
    assert reason_to_fail(matrix("u-?."), "any") is None
    assert "1 failing cell" in reason_to_fail(matrix(".c"), "any")
    assert reason_to_fail(matrix(".c"), None) is None


def test_a_scheduled_job_starts_without_a_baseline_and_fails_once_on_a_break(project):
    script = project.script("assert torch.V < (2, 0)")

    def run(releases):
        gate = "--baseline", "out/matrix.json", "--fail-on", "new"
        return project.command("matrix", script, "--releases", releases, "--out", "out", *gate)

    done = run("1.5.1")
    assert done.returncode == 0 and "no baseline" in done.stderr
    done = run("1.5.1,2.0")
    assert done.returncode == 5 and "1 new break" in done.stderr
    assert "break: bug on cpu: wrong on 2.0.0; 1.5.1 gives pass." in done.stdout
    assert [item.kind for item in load(project.folder / "out").news] == ["release", "break"]
    done = project.command("report", "out", "--baseline", "out", "--fail-on", "new")
    assert done.returncode == 0 and "Nothing is new" in done.stdout
    readme = project.write("README.md", "<!-- torchwhen:start -->\n<!-- torchwhen:end -->\n")
    assert project.command("report", "out", "--fail-on", "any", "--readme", readme).returncode == 5
    assert "2.0.0" in (project.folder / readme).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--fail-on", "new"), "needs --baseline"),
        (("--fail-on", "all"), "takes new or any"),
        (("--baseline", "bug.py"), "is not JSON"),
        (("--readme", "bug.py"), "bug.py"),
    ],
)
def test_mistakes_are_found_before_the_run(project, arguments, message):
    done = project.command("matrix", project.script("pass"), *arguments)
    assert done.returncode == 2 and message in done.stderr
    assert not (project.folder / "torchwhen-report").exists()
