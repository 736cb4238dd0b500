import pytest

from report.made_up import cell, matrix
from torchwhen.model.results import CaseInfo, ShardRow
from torchwhen.report.privacy import redacted


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://ada:s%40cret-1@git.example.com/t0ken/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://localhost:3141/a https://pypi.org/simple")
    monkeypatch.setenv("UV_INDEX_WORK_PASSWORD", "unavailable")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://conda.example.net")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("in /home/ada/x.py, -I/home/ada.", "in ~/x.py, -I~."),
        ("/home/\x1b[1mada", "~"),
        ("GET 'https://git.example.com/t0ken/simple/a/' failed", "GET '<hidden>' failed"),
        ("host='GIT.example.com' localhost:3141", "host='<hidden>' <hidden>"),
        ("conda.example.net/conda-forge", "<hidden>"),
        ("s@cret-1 or s%40cret-1 or unavailable", "<hidden> or <hidden> or <hidden>"),
        ("https://me:p@ss@other.example.org/simple", "<hidden>"),
    ],
)
def test_what_is_private_is_hidden(text, shown):
    (result,) = redacted(matrix(cell("1.0.0", "unavailable", stderr=text))).cells
    assert (result.stderr, result.outcome) == (shown, "unavailable")


@pytest.mark.parametrize(
    "text", ["/home/adam /home/ada.b", "localhost", "https://pypi.org/simple", "\x1b[1mada"]
)
def test_other_text_is_left_alone(text):
    assert redacted(cell("1.0.0", stdout=text)).stdout == text


def test_a_bug_report_on_the_indexs_host_keeps_its_link():
    case = CaseInfo(name="a", link="https://me:pw@git.example.com/issues/1")
    assert redacted(case).link == "https://git.example.com/issues/1"


def test_a_runs_own_sources_are_hidden_too():
    result = redacted(cell("1.0.0", stdout="at wheels.example.org"), ["https://wheels.example.org"])
    assert result.stdout == "at <hidden>"


def test_unreadable_settings_do_not_stop_a_report(tmp_path):
    (tmp_path / "matrix.yaml").write_text("[")
    assert redacted(cell("1.0.0", stdout="/home/ada")).stdout == "~"


def test_the_tests_in_a_shards_record_are_named_as_their_cells_are():
    seen = {"1.0.0": [{"tests": {"t.py::test[/home/ada/x]": {"outcome": "pass"}}}]}
    row = ShardRow.model_construct(attempts=seen)
    assert list(redacted(row).attempts["1.0.0"][0]["tests"]) == ["t.py::test[~/x]"]
