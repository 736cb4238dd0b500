import json
import os
import shutil
from contextlib import closing

import pytest

import torchwhen
from fake_index import FakeIndex, wheel
from torchwhen.cases.project import take_snapshot

PYPROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"

[project]
name = "mylib"
version = "1"
dependencies = ["torch>=1.5"]
optional-dependencies.test = ["helper"]
"""
TESTS = """
import pytest, torch, helper, mylib

def test_crash():
    if torch.V[:2] == (1, 4):
        torch.segfault()

@pytest.mark.parametrize("n", [1, 2])
def test_new_api(n):
    torch.added_in_1_3()

def test_result():
    assert mylib.answer() == 42

def test_skipped():
    pytest.skip("no GPU")
"""
LIBRARY = "import torch\ndef answer():\n    return 42 if torch.V < (1, 5, 1) else 0\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(FakeIndex()) as index:
        index.add_installed("pytest", "pluggy", "iniconfig", "packaging", "pygments")
        for vision, torch in (("0.2.2", ""), ("0.6.0", "==1.5.0"), ("0.6.1", "==1.5.1")):
            files = {"torchvision.py": f"V = {vision!r}"}
            index.add(
                "torchvision",
                vision,
                wheel("torchvision", vision, files, requires=[f"torch{torch}"]),
            )
        yield index, tmp_path_factory.mktemp("cache")


@pytest.fixture
def library(project):
    project.write("pyproject.toml", PYPROJECT)
    project.write("src/mylib/__init__.py", LIBRARY)
    return project


def cells(command, releases="2.0.0", **options):
    table = torchwhen.matrix(command=command, releases=releases, bisect=False, **options)
    return {(cell.case.rpartition("::")[2], cell.release): cell for cell in table.cells}


def one_cell(command, release="2.0.0", **options):
    (cell,) = cells(command, release, **options).values()
    return cell


def edges(findings):
    return {
        (test.rpartition("::")[2], change.kind, change.before, change.after)
        for finding in findings
        for change in finding.changes
        for test in change.tests or finding.tests
    }


def test_each_boundary_is_placed_on_its_test_and_shards_agree(library):
    library.write("tests/test_it.py", TESTS)
    matrix = ("matrix", "--with", ".[test]", "--releases", "1.0,1.2,1.4,2.0")
    done = library.command(*matrix, "--", "pytest")
    assert done.stdout.endswith(
        "Supported on cpu: torch>=1.3,!=1.4.*,<1.5.1. Declared: torch>=1.5.\n"
    )
    assert (
        "The declared torch>=1.5 was overridden to run 1.0.0, 1.2.0, 1.3.0, 1.4.0." in done.stdout
    )
    assert "pytest [2 tests] on 1.3.0" in done.stderr
    table = torchwhen.matrix(command="pytest", requirements=".[test]", releases=matrix[-1])
    assert edges(table.findings) == {
        ("test_crash", "introduced", "1.3.0", "1.4.0"),
        ("test_crash", "fixed", "1.4.0", "1.5.0"),
        ("test_new_api[1]", "fixed", "1.2.1", "1.3.0"),
        ("test_new_api[2]", "fixed", "1.2.1", "1.3.0"),
        ("test_result", "introduced", "1.5.0", "1.5.1"),
    }
    at = {(cell.case.rpartition("::")[2], cell.release): cell for cell in table.cells}
    assert at["test_crash", "1.4.0"].detail == "SIGSEGV at tests/test_it.py:5"
    assert at["test_result", "1.4.0"].outcome == "pass"  # after the crash
    assert at["test_new_api[1]", "1.0.0"].outcome == "unsupported"
    assert at["test_skipped", "2.0.0"].detail == "skipped: no GPU"
    assert "Building" not in library.command(*matrix, "--", "pytest").stderr

    for index in (1, 2, 3):
        library.command(*matrix, f"--shard={index}/3", f"--out=../{index}", "--", "pytest")
    merged = json.loads(library.command("report", "../1", "../2", "../3", "--json").stdout)
    whole = json.loads(table.to_json())
    assert "\npytest," not in (library.folder / "torchwhen-report/matrix.csv").read_text()
    for part in ("findings", "support", "cells"):
        assert merged[part] == whole[part]
    (support,) = json.loads(library.command("report", "../1", "../3", "--json").stdout)["support"]
    assert support["supported"] == ">=1.5,<1.5.1"  # 1.3.0 was the missing shard's


def test_a_bisect_follows_the_tests_that_fail_on_the_bad_end_alone(library):
    library.write("tests/test_it.py", TESTS + "\ndef test_always():\n    assert 0\n")
    verdict = torchwhen.bisect(command="pytest", requirements=".[test]", good="1.5", bad="2.0")
    assert edges([verdict]) == {("test_result", "introduced", "1.5.0", "1.5.1")}
    assert verdict.command.endswith("--good 1.5 --bad 2.0 --with '.[test]' -- pytest")
    assert "assert 0 == 42" in verdict.stack


def test_a_test_that_fails_only_after_another_is_bisected_with_the_rest(library):
    library.write(
        "test_it.py",
        """
        import torch
        seen = []
        def test_first(): seen.append(1)
        def test_second(): assert not seen or torch.V < (1, 5, 1)
        """,
    )
    table = torchwhen.matrix(command="pytest", releases="1.5,2.0")
    assert edges(table.findings) == {("test_second", "introduced", "1.5.0", "1.5.1")}


def test_whatever_stops_one_file_or_test_the_others_still_run(library):
    library.write(
        "test_a.py", "import torch\nif torch.V < (2,): torch.segfault()\ndef test_a(): pass"
    )
    library.write("test_b.py", "from torch import added_in_1_3\ndef test_b(): pass")
    library.write(
        "test_c.py",
        """
        import os, time, torch
        def test_hangs():
            while torch.V < (2,): time.sleep(1)
        def test_leaves(): os._exit(0)
        def test_last(): pass
        """,
    )
    found = cells("python -m pytest -x", "1.0,2.0", timeout=8)
    assert {test: cell.outcome for (test, on), cell in found.items() if on == "1.0.0"} == {
        "test_a": "crash",
        "test_b": "unsupported",
        "test_hangs": "timeout",
        "test_leaves": "error",
        "test_last": "pass",
    }


def test_names_with_paths_last_and_random_ones_end(library):
    library.write(
        "test_it.py",
        """
        import os, pytest, torch
        @pytest.mark.parametrize("path", [1], ids=[__file__])
        def test_path(path):
            if torch.V >= (1, 5, 1): torch.segfault()
        @pytest.mark.parametrize("name", [os.urandom(4).hex()])
        def test_random(name):
            if torch.V >= (2,): torch.segfault()
        """,
    )
    table = torchwhen.matrix(command="pytest", releases="1.5,2.0")
    assert edges(table.findings) == {("test_path[test_it.py]", "introduced", "1.5.0", "1.5.1")}


def test_pytests_settings_in_a_folder_above_count(library, monkeypatch):
    library.write("pkg/test_it.py", "import warnings\ndef test_it(): warnings.warn('x')")
    monkeypatch.chdir("pkg")
    options = {"config": "../matrix.yaml"}
    assert one_cell("pytest", **options).outcome == "pass"
    library.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    assert one_cell("pytest", **options).outcome == "error"


def test_a_linked_folder_is_part_of_the_project(library):
    library.write("../outside/data.txt", "old")
    (library.folder / "data").symlink_to("../outside")
    (library.folder / "loop").symlink_to("loop")
    command = ["sh", "-c", "python -c 'import torch'; cat data/*; rm data/*"]
    assert one_cell(command).stdout == "old"
    assert (library.folder / "data/data.txt").exists()
    library.write("../outside/data.txt", "new")
    assert one_cell(command).stdout == "new"


def test_only_our_own_output_is_left_out_of_the_project(library):
    library.write("README.md", "<!-- torchwhen:start -->\n<!-- torchwhen:end -->\n")
    library.write("docs/page.txt", "x")
    before = take_snapshot(library.folder)
    run = (
        "--releases=2.0",
        "--out=docs",
        "--readme=README.md",
        "--",
        "python",
        "-c",
        "import torch",
    )
    assert library.command("matrix", *run).returncode == 0
    assert take_snapshot(library.folder) == before


def test_a_conftest_that_cannot_be_imported_fails_every_test(library):
    library.write("conftest.py", "from torch import removed_in_1_5")
    library.write("test_it.py", "def test_it(): pass")
    cell = cells("pytest", "1.0,2.0")["test_it", "2.0.0"]
    assert (cell.outcome, cell.detail[:28]) == ("error", "ImportError at conftest.py:1")


@pytest.mark.parametrize(
    ("command", "outcome", "detail"),
    [
        ("python -c 'import torch; exit(125)'", "unavailable", "cannot tell"),
        ("python -c 'print(1)'", "unavailable", "without importing this torch"),
        ("no-such-program", "unavailable", "cannot be started"),
        ("pytest --no-such-option", "unavailable", "unrecognized arguments"),
        ("pytest", "unavailable", "found no tests"),
        ("sh -c 'python bug.py; exit $?'", "crash", "SIGSEGV at bug.py:2"),
        ("env -i sh -c 'exit 3'", "unavailable", "exit status 3"),
    ],
)
def test_how_a_command_ends(library, command, outcome, detail):
    library.script("torch.segfault()")
    cell = one_cell(command)
    assert (cell.outcome, detail in cell.detail) == (outcome, True), cell.detail


def test_any_command_is_bisected_and_125_is_a_skip(library):
    code = "import torch; exit(125 if torch.V == (1, 2, 1) else torch.V >= (1, 3))"
    done = library.command(
        "bisect", "--good=1.0", "--bad=2.0", "--json", "--", "python", "-c", code
    )
    verdict = json.loads(done.stdout)
    (change,) = verdict["changes"]
    assert (change["before"], change["after"], change["untested"]) == ("1.2.0", "1.3.0", ["1.2.1"])
    assert verdict["support"][0]["supported"] == "<1.2.1"


@pytest.mark.parametrize(
    ("metric", "body", "kind"),
    [
        ("output", "print(new)", "changed"),
        ("time", "import time; time.sleep(1.5 * new)", "slower"),
        ("memory", "data = b'x' * (200_000_000 * new)", "grew"),
    ],
)
def test_the_other_metrics_work_on_commands(library, metric, body, kind):
    library.script(f"new = torch.V >= (2,)\n{body}")
    verdict = torchwhen.bisect(command="python bug.py", metric=metric, good="1.5.1", bad="2.0")
    assert [change.kind for change in verdict.changes] == [kind], verdict


def test_an_edit_changes_the_result_but_an_ignored_file_does_not(library):
    def run():
        command = "python -c 'import mylib, os; print(mylib.answer(), os.urandom(8).hex())'"
        return one_cell(command, requirements=".", out="report").stdout

    library.write(".gitignore", "*.log")
    first = run()
    library.write("some.log", "x")
    assert run() == first
    library.write("src/mylib/__init__.py", LIBRARY.replace("else 0", "else 7"))
    assert (first[:2], run()[:2]) == ("0 ", "7 ")


def test_a_command_cannot_change_the_projects_files(library):
    library.write(".gitignore", "*.log")
    for name in ("data.txt", "kept.log"):
        library.write(name, "mine")
    before = sorted(library.folder.rglob("*"))
    script = "python -c 'import torch'; for f in *.txt *.log; do cat $f; echo > $f; done; touch new"
    assert one_cell(["sh", "-c", script], requirements=".").stdout == "minemine"
    assert sorted(library.folder.rglob("*")) == before
    assert {(library.folder / name).read_text() for name in ("data.txt", "kept.log")} == {"mine"}


def test_a_project_that_compiles_against_torch_is_built_for_each_release(library, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    library.write(
        "pyproject.toml",
        "[build-system]\nrequires = ['torch']\nbuild-backend = 'backend'\nbackend-path = ['.']",
    )
    library.write(
        "backend.py",
        """
        import os, torch, zipfile
        def build_wheel(folder, *_, **__):
            name = "built-1-py3-none-any.whl"
            with zipfile.ZipFile(os.path.join(folder, name), "w") as z:
                z.writestr("built.py", f"print({torch.V}, {os.environ.get('SOME_TOKEN')!r})")
                about = "Metadata-Version: 2.1\\nName: built\\nVersion: 1\\n"
                z.writestr("built-1.dist-info/METADATA", about)
                z.writestr("built-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
                z.writestr("built-1.dist-info/RECORD", "")
            return name
        """,
    )
    library.index.add("wheel", "1", wheel("wheel", "1", {}))
    found = cells("python -c 'import torch, built'", "1.0,2.0", requirements=".").values()
    assert [cell.stdout for cell in found] == ["(1, 0, 0) None\n", "(2, 0, 0) None\n"], found
    assert {cell.setup.whole_because for cell in found} == {"built compiles against torch"}


def test_a_setup_py_that_imports_its_own_package_gets_torch_and_a_failure_says_why(library):
    (library.folder / "pyproject.toml").unlink()
    library.write("flat/__init__.py", "import torch")
    library.write("setup.py", "from flat import torch\nraise ValueError(f'built with {torch.V}')")
    library.index.add_installed("setuptools")
    library.index.add("wheel", "1", wheel("wheel", "1", {}))
    cell = one_cell("python -c 'import flat'", requirements=".")
    assert cell.detail == "my project could not be built: ValueError: built with (2, 0, 0)"


def test_torchvision_pairs_with_each_torch_or_the_cell_says_why_not(library):
    script = library.script("import torchvision; print(torchvision.V)")
    table = torchwhen.matrix(script, releases=">=1.5", requirements="torchvision", bisect=False)
    assert [cell.stdout for cell in table.cells] == ["0.6.0\n", "0.6.1\n", ""]
    assert "could not be resolved" in table.cells[-1].detail


def test_defaults_come_from_pyproject_and_options_replace_them(library):
    command = "python -c 'import torch, helper; print(helper.V)'"
    table = f'[tool.torchwhen]\ncommand = "{command}"\nwith = ["helper<2"]\nreleases = ["1.1"]'
    library.write("pyproject.toml", PYPROJECT + table)
    assert [(c.release, c.stdout) for c in torchwhen.matrix().cells] == [("1.1.0", "1.0\n")]
    assert library.command("run", "--release=2.0", "--with=helper").stdout.startswith("2.0\n")


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        ("comand = 'x'", ["matrix"], "unknown key comand. Did you mean command?"),
        ("timeout = 'soon'", ["matrix"], "[tool.torchwhen]: timeout"),
        ("releases = 1.10", ["matrix"], "[tool.torchwhen]: releases"),
        ("device = 0", ["matrix"], "[tool.torchwhen]: device"),
        ("", ["matrix", "--", "A=1", "pytest"], "Use --env for A"),
        ("env = ['HOME']", ["matrix"], "only --env can pass"),
        ("command = 'pytest", ["matrix"], "pyproject.toml is not valid TOML"),
        ("", ["bisect"], "Name a case or a file, or give a command"),
        ("", ["bisect", "--"], "Give a command after --"),
        ("", ["matrix", "prelu", "--", "pytest"], "not both"),
        ("", ["matrix", "--with=.[tset]", "--", "pytest"], "no extra tset. Did you mean test?"),
        ("", ["matrix", "--with=./src", "--", "pytest"], "nor a folder with pyproject.toml"),
    ],
)
def test_mistakes_get_one_clear_message(library, table, arguments, message):
    library.write("pyproject.toml", f"{PYPROJECT}[tool.torchwhen]\n{table}")
    done = library.command(*arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "copy", [os.rename, lambda a, b: shutil.copytree(a, b, True, copy_function=shutil.copy)]
)
def test_a_fetched_cache_serves_a_bisect_offline_from_another_folder(
    cold_project, monkeypatch, copy
):
    cold_project.write("pyproject.toml", PYPROJECT)
    cold_project.write("src/mylib/__init__.py", LIBRARY)
    options = ("--with", ".[test]")
    assert cold_project.command("cache", "fetch", "--releases=>=1.5", *options).returncode == 0
    copy(cold_project.cache, moved := cold_project.cache.with_name("moved"))
    monkeypatch.setenv("TORCHWHEN_CACHE", str(moved))
    cold_project.index.files.clear()
    cold_project.index.address = "http://127.0.0.1:1/elsewhere"
    cold_project.configure()
    cold_project.script("import mylib, helper; assert mylib.answer()")
    done = cold_project.command("bisect", "bug.py", "--good=1.5", "--offline", *options)
    assert "Introduced between 1.5.0 and 1.5.1" in done.stdout, done.stderr
