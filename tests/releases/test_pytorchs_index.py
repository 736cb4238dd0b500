import json
import subprocess
import sys
from contextlib import closing

import pytest

import torchwhen
from changes import edges
from fake_index import torch_wheel, wheel
from pytorch_index import HERE, PytorchIndex, commit
from torchwhen.releases.mirrors import pypi_index

PYTHON_36 = "cp36-cp36m-linux_x86_64"
DAYS = ["20261201", "20261202", "20261205", "20261206", "20261210", "20261211", "20261212"]
FOLDER = "print(torch.version.folder)"


@pytest.fixture
def index(cold_project):
    with closing(PytorchIndex()) as index:
        index.configure(cold_project)
        yield index


@pytest.fixture
def nightlies(index):
    """A bug comes on the 10th, after three days with no build."""
    for version in ("2.0.0", "2.1.0"):
        index.add_torch("cpu", f"{version}+cpu", code=f"BROKEN = {version > '2.0.0'}")
    for day in DAYS:
        index.add_torch("nightly/cpu", f"2.1.0.dev{day}+cpu", code=f"BROKEN = {day >= '20261210'}")
    return index


@pytest.mark.real_torch
def test_a_bisect_crosses_the_oldest_releases_on_a_python_3_6_of_its_own(cold_project, index):
    for version in ("0.3.1", "0.4.0", "0.4.1"):
        index.add_torch("cpu", version, PYTHON_36)
        index.add_torch("cu90", version, PYTHON_36, code="raise ImportError('the wrong folder')")
    index.unlisted.add(f"cpu/torch-0.3.1-{PYTHON_36}.whl")
    index.add_torch("cpu", "0.4.0", "cp27-cp27mu-linux_x86_64")
    cold_project.write(
        "matrix.yaml",
        f"sources: {{pytorch: '{index.root}', pypi: '{pypi_index()}'}}\npythons: [3.6]",
    )
    script = "import os\nif torch.__version__.startswith('0.4'): os.abort()"
    found = torchwhen.matrix(cold_project.script(script), releases="<=1.0.0")
    assert edges(*found.findings) == [("introduced", "0.3.1", "0.4.0"), ("fixed", "0.4.1", "1.0.0")]
    assert [(cell.setup.source, cell.setup.python[:3]) for cell in found.cells] == [
        *[("pytorch", "3.6")] * 3,
        ("pypi", "3.6"),
    ]
    verdict = cold_project.bisect(script, good="1.0.0", bad="0.4.0")
    assert edges(verdict) == [("fixed", "0.4.1", "1.0.0")]
    assert verdict.changes[0].rivals == ("wheels from PyTorch's own index to PyPI",)
    cold_project.write("t/__init__.py", "")
    cold_project.write(
        "t/test_it.py", "import torch\ndef test_it(): assert torch.__version__ < '1'"
    )
    verdict = torchwhen.bisect(command="pytest", bad="1.0.0", good="0.4.0")
    assert edges(verdict) == [("introduced", "0.4.1", "1.0.0")]
    assert verdict.changes[0].tests == ("t/test_it.py::test_it",)
    assert [cell.attempts for cell in verdict.cells] == [2, 5, 5]  # none with the whole suite again


@pytest.mark.real_torch
def test_another_python_is_used_where_a_package_has_no_wheel_for_the_usual_one(cold_project):
    cold_project.index.files[f"old-1-{PYTHON_36}.whl"] = wheel("old", "1", {"old.py": ""})
    for offline in (False, True):
        cell = cold_project.cell(f"import old  # {offline}", requirements="old", offline=offline)
        assert (cell.outcome, cell.setup and cell.setup.python[:3]) == ("pass", "3.6"), cell.detail


def test_it_is_the_first_choice_and_takes_only_the_plain_wheel_of_its_folder(cold_project, index):
    index.add("torch", "2.0.0", torch_wheel("2.0.0"))
    for folder, version in (("cpu", "2.0.0+cpu"), ("cpu", "2.0.0+cpu.cxx11.abi"), ("", "2.0.0")):
        index.add_torch(folder, version)
    cell = cold_project.cell("print(torch.__version__, torch.version.folder)")
    assert (cell.stdout, cell.setup.cuda_variant) == ("2.0.0+cpu cpu\n", "cpu")
    assert not any("+" in path for path in index.asked)


def test_a_listed_file_that_is_refused_gives_way_to_the_next_source(cold_project, index):
    index.add("torch", "2.0.0", torch_wheel("2.0.0"))
    index.gone.add(index.add_torch("cpu", "2.0.0+cpu"))
    assert cold_project.cell("print(1)").setup.source == "pypi"


@pytest.mark.parametrize("build", ["slim", "whole"])
def test_a_file_with_no_hash_on_a_server_with_no_ranges(cold_project, nightlies, build):
    nightlies.ranges = False
    assert cold_project.cell(FOLDER, "nightly", build=build).stdout == "nightly/cpu\n"
    fetches = [path for path in nightlies.asked if path.endswith(".whl")]
    assert build == "whole" or len(fetches) == 2  # one that finds no ranges, and one download


def test_a_change_of_source_at_a_boundary_is_run_again_on_a_shared_one(cold_project, index):
    for version in ("1.0.0", "2.0.0"):
        index.add("torch", version, torch_wheel(version))
    index.add_torch("cpu", "2.0.0+cpu")
    verdict = cold_project.bisect("assert '+' not in torch.__version__", good="1.0", bad="2.0")
    assert verdict.status == "inconclusive"
    assert "follows wheels from PyPI to PyTorch's own index" in verdict.summary


def test_a_boundary_is_narrowed_to_two_nightlies_and_their_commits(cold_project, nightlies):
    done = cold_project.command("bisect", cold_project.script("assert not torch.BROKEN"))
    assert "Introduced between 2.0.0 and 2.1.0" in done.stdout
    assert "between 2.1.0.dev20261206 and 2.1.0.dev20261210" in done.stdout
    old, new = (commit("main", f"2.1.0.dev{day}+cpu") for day in ("20261206", "20261210"))
    assert f"https://github.com/pytorch/pytorch/compare/{old}...{new}" in done.stdout


def test_nightlies_as_ends(cold_project, nightlies):
    nightlies.commits = dict.fromkeys(nightlies.commits, "no word of main")
    verdict = cold_project.bisect(
        "assert not torch.BROKEN", good="nightly:2026-12-02", bad="nightly"
    )
    assert edges(verdict) == [("introduced", "2.1.0.dev20261206", "2.1.0.dev20261210")]
    assert verdict.changes[0].compare.endswith(commit("nightly/cpu", "2.1.0.dev20261210+cpu"))
    with pytest.raises(torchwhen.BadInput, match="nearest: 20261206 and 20261210"):
        cold_project.bisect("pass", bad="nightly:2026-12-08")


def test_a_nightly_takes_its_companions_from_the_same_folder(cold_project, nightlies):
    torch, vision = f"2.1.0.dev{DAYS[-1]}", f"0.16.0.dev{DAYS[-1]}+cpu"
    files = {"torchvision.py": f"V = {vision!r}"}
    nightlies.wheels[f"nightly/cpu/torchvision-{vision.replace('+', '%2B')}-{HERE}.whl"] = wheel(
        "torchvision", vision, files, requires=[f"torch=={torch}"]
    )
    script = "import torchvision; print(torchvision.V)"
    cell = cold_project.cell(script, "nightly", requirements="torchvision")
    assert cell.stdout == f"{vision}\n", cell.detail


def test_a_candidate_is_not_taken_for_its_release(cold_project, nightlies):
    assert "no release candidate" in cold_project.bisect("pass", bad="rc").summary
    nightlies.add_torch("test/cpu", "2.1.0+cpu")
    nightlies.add_torch("test/cpu", "2.2.0+cpu")
    for listing in cold_project.cache.glob("index/*"):
        listing.unlink()
    table = torchwhen.matrix(cold_project.script(FOLDER), releases="last:1,rc", bisect=False)
    assert [(c.release, c.stdout) for c in table.cells] == [
        ("2.1.0", "cpu\n"),
        ("2.2.0+rc", "test/cpu\n"),
    ]


def test_releases_lists_every_build_and_what_runs_here(cold_project, index):
    index.add("torch", "2.0.0", torch_wheel("2.0.0"))
    for variant in ("cpu", "cu118", "rocm5.4"):
        index.add_torch(variant, f"2.0.0+{variant}")
    *_, absent, row = json.loads(cold_project.command("releases", "--json").stdout)["releases"]
    assert (row["builds"], row["source"]) == (["cpu", "cu117", "cu118"], "pytorch")
    assert (row["unavailable"], row["cuda_unavailable"]) == (None, "this host has no NVIDIA GPU")
    assert "no reachable source" in absent["unavailable"]
    assert "yes, Python 3." in cold_project.command("releases").stdout


def own_wheel(project, body=""):
    path = project.folder / "my dist" / "torch-2.1.0a0+git12ab-py3-none-any.whl"
    path.parent.mkdir(exist_ok=True)
    files = {"torch/__init__.py": f"__version__ = '2.1.0a0+git12ab'\nV = (2, 1)\n{body}"}
    path.write_bytes(wheel("torch", "2.1.0a0+git12ab", files))
    return path


def test_your_own_wheel_is_an_end_and_a_rebuild_is_noticed(project):
    script = "assert not hasattr(torch, 'BUG')"
    verdict = project.bisect(script, good="1.5", bad=own_wheel(project, "BUG = 1"))
    assert edges(verdict) == [("introduced", "2.0.0", "2.1.0a0+own")]
    assert "2.1.0a0+own is my dist/torch-2.1.0a0+git12ab-py3-none-any.whl." in verdict.notes
    assert "--release 'my dist/torch-2.1.0a0" in verdict.cells[-1].command
    assert project.cell(script, str(own_wheel(project))).outcome == "pass"


def test_your_own_interpreter_is_a_column_and_an_edit_to_it_is_noticed(project, tmp_path):
    venv, uv = tmp_path / "venv", [sys.executable, "-m", "uv", "--quiet", "--no-cache"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, own_wheel(project)], check=True)
    script = project.script("import helper; print(torch.V)")

    def outputs():
        found = torchwhen.matrix(
            script, releases=["2.0", venv / "bin/python"], requirements="helper"
        )
        return {cell.release: cell.stdout for cell in found.cells}

    assert outputs() == {"2.0.0": "(2, 0, 0)\n", "2.1.0a0+own": "(2, 1)\n"}
    with next(venv.glob("lib/*/site-packages/torch/__init__.py")).open("a") as source:
        source.write("V = 'edited'")
    assert outputs()["2.1.0a0+own"] == "edited\n"


@pytest.mark.parametrize(
    ("end", "message"),
    [
        ("dist/torch-9.0-py3-none-any.whl", "Cannot read"),
        ("./nothing", "not a wheel, an interpreter"),
        ("2.0.0+own", "not a wheel, an interpreter"),
        (sys.executable, "cannot import torch"),
    ],
)
def test_a_path_that_is_no_torch_is_bad_input(project, end, message):
    with pytest.raises(torchwhen.BadInput, match=message):
        project.bisect("pass", bad=end)
