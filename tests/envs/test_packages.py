"""What a script imports gets installed, in a version that works with each release."""

import io
import tarfile
import textwrap
from contextlib import closing

import pytest

import torchwhen
from conftest import _enter
from fake_index import TORCH, FakeIndex, torch_wheel, wheel
from torchwhen.cases.making import make_case
from torchwhen.envs.distributions import requirement_for
from torchwhen.running.imported import certain_imports

EXPORTS = """
def export():
    try:
        import exporter
    except ImportError as error:
        raise RuntimeError("Module exporter is not installed!") from error
    return exporter.V
"""
NEW_VERSIONS = {
    "atimport": "if torch.V < (1, 5):\n    raise RuntimeError('no')\ndef use(): pass",
    "atuse": "def use():\n    if torch.V < (1, 5):\n        raise ValueError('needs torch 1.5')",
    "newapi": "def use():\n    torch.added_in_1_3()",
    "printing": """
        import sys
        if torch.V < (1, 5):
            print("Disabled, since PyTorch >= 1.5 is required", file=sys.stderr)
        def use():
            {True: 1}[torch.V >= (1, 5)]
        """,
    "findsbug": "def use():\n    if torch.V < (1, 5):\n        raise RuntimeError('bad stride')",
}


def add_source(index, name, version, marker):
    """A source archive whose build leaves `marker`."""
    backend = (
        f"import shutil\nopen({str(marker)!r}, 'w')\n"
        "def build_wheel(folder, *args, **options):\n"
        f"    shutil.copy('built', folder + '/{name}-{version}-py3-none-any.whl')\n"
        f"    return '{name}-{version}-py3-none-any.whl'\n"
    )
    table = b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    built = wheel(name, version, {f"{name}.py": f"V = {version}"})
    files = {"backend.py": backend.encode(), "pyproject.toml": table, "built": built}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    index.files[f"{name}-{version}.tar.gz"] = buffer.getvalue()


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with closing(FakeIndex([])) as index:

        def add(name, version, day, code="", module=None, **options):
            text = f"import torch\nV = {version}\n" + textwrap.dedent(code)
            files = {f"{module or name}/__init__.py": text}
            index.add(name, version, wheel(name, version, files, **options), day)

        for version, day in {"1.2.0": "2019", "1.4.0": "2020", "1.5.0": "2022"}.items():
            index.add("torch", version, torch_wheel(version), f"{day}-01-01")
        files = {"torch/__init__.py": TORCH.format(version="2.0.0") + EXPORTS, "torch/cuda.py": ""}
        files["torch/cuda.py"] = "def is_available(): return False"
        index.add("torch", "2.0.0", wheel("torch", "2.0.0", files), "2023-01-01")
        for name, code in NEW_VERSIONS.items():
            add(name, "1", "2018-06-01", "def use(): pass")
            add(name, "1.5", "2021-01-01", "def use(): pass")
            add(name, "2", "2024-01-01", code)
        for name in ("steady", "exporter"):
            add(name, "1", "2018-06-01")
            add(name, "2", "2024-01-01")
        add("declaring", "1", "2018-06-01")
        add("declaring", "2", "2024-01-01", requires=["torch>=1.5"])
        add("holder", "1", "2018-06-01", requires=["atimport"])
        add("holder", "2", "2024-01-01", requires=["atimport>=2"])
        for version, day in (("1", "2018-06-01"), ("2", "2024-01-01")):
            add("broken", version, day, "assert torch.V[:2] != (1, 4), 'a bug in torch'")
        add("pyyaml", "1", "2018-06-01", module="yaml")
        add("other", "7", "2018-06-01", module="steady")
        add("lagging", "1", "2018-06-01")
        add_source(index, "lagging", "2", cache / "built-lagging")
        for name in ("unbuilt", "typed"):
            add_source(index, name, "1", cache / f"built-{name}")
        add("leaning", "1", "2018-06-01", requires=["unbuilt"])
        index.add_installed("pytest", "pluggy", "iniconfig", "packaging", "pygments")
        yield index, cache


@pytest.fixture
def project(dated, tmp_path, monkeypatch):
    return _enter(tmp_path, monkeypatch, *dated)


def test_imports_are_named_first_and_then_installed(project):
    project.write("beside.py", "import yaml")
    script = project.script("import beside, steady, json; print(steady.V)")
    done = project.command("run", script, "--release=2.0")
    assert (done.returncode, done.stdout.split()[0]) == (0, "2")
    assert done.stderr.startswith("Adding what bug imports, as wheels: pyyaml, steady\n")


def test_an_import_that_only_a_run_shows_is_installed_and_the_result_is_replayed(project):
    script = project.script("def f():\n    import steady\nf()")
    first, second = (project.command("matrix", script, "--releases=2.0") for _ in range(2))
    assert "on 2.0.0: pass" in first.stderr
    assert "on 2.0.0" not in second.stderr


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    import steady\nexcept ImportError:\n    pass",
        "if torch.V > (9,):\n    import steady",
        "import sys; sys.path.append('elsewhere')\nimport steady",
    ],
)
def test_an_import_that_needs_nothing_installs_nothing(project, code):
    project.write("elsewhere/steady.py", "")
    cell = project.cell(code)
    assert (cell.outcome, cell.setup.dependencies) == ("pass", {})


def test_what_was_given_provides_a_module_under_any_name(project):
    cell = project.cell("import steady, yaml", requirements="other")
    assert cell.setup.dependencies == {"other": "7", "pyyaml": "1"}


def test_the_users_own_modules_are_not_looked_for_on_the_index(tmp_path):
    for name in ("mine.py", "kit/parts.py", "src/lib2/__init__.py", "wandb/run.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import einops" if name == "kit/parts.py" else "")
    case = make_case(
        "import torch, mine, lib2, wandb\nfrom kit import parts", "a", "a.py", tmp_path
    )
    assert certain_imports(case) == {"torch", "wandb", "einops"}


@pytest.mark.parametrize(
    ("module", "requirement"),
    [
        ("sklearn.metrics", "scikit-learn"),
        ("PIL.Image", "pillow"),
        ("google.protobuf.text_format", "protobuf"),
        ("pytorch_lightning", "pytorch-lightning"),
        *((name, None) for name in ("os.path", "imp", "annotationlib", "tomllib", "cPickle")),
        *((name, None) for name in ("torch.nn", "functorch", "triton", "google.colab", "_C")),
        *((name, None) for name in ("utils", "model", "my_net", "r\u00e9seau")),
    ],
)
def test_a_module_names_its_package(module, requirement):
    assert requirement_for(module) == requirement


@pytest.mark.parametrize(
    ("name", "cause"), [("nowhere", "index has no nowhere"), ("unbuilt", "unbuilt has no wheels")]
)
def test_a_package_that_cannot_be_had_stops_the_search_at_once(project, name, cause):
    verdict = project.command("bisect", project.script(f"import {name}"))
    assert cause in verdict.stdout
    assert verdict.stderr.count("ModuleNotFoundError") == 1
    assert not (project.cache / "built-unbuilt").exists()


def test_only_what_the_user_asked_for_is_built_from_source(project):
    cell = project.cell("import typed, lagging", requirements="typed")
    assert cell.setup.dependencies == {"typed": "1", "lagging": "1"}
    assert (
        project.cell("import lagging", requirements="lagging").setup.dependencies["lagging"] == "1"
    )
    for given in ([], ["typed"]):
        assert project.cell("import leaning", requirements=given).outcome == "unavailable"
    assert [path.name for path in project.cache.glob("built-*")] == ["built-typed"]


def test_what_torch_asks_for_is_installed_as_it_was_in_its_time(project):
    cell = project.cell("print(torch.export())")
    assert (cell.outcome, cell.stdout) == ("pass", "1\n")


@pytest.mark.parametrize("name", ["atimport", "atuse", "newapi", "printing"])
def test_a_package_that_refuses_a_release_goes_back_to_its_time_and_no_other_does(project, name):
    script = project.script(f"import steady, {name}\n{name}.use()")
    cells = torchwhen.matrix(script, releases="1.2,2.0", bisect=False).cells
    assert [(cell.outcome, cell.setup.dependencies) for cell in cells] == [
        ("pass", {name: "1", "steady": "2"}),
        ("pass", {name: "2", "steady": "2"}),
    ]


def test_so_does_one_that_refuses_by_its_metadata(project):
    assert project.cell("import declaring", "1.2").setup.dependencies == {"declaring": "1"}


def test_a_package_that_holds_the_refusing_one_goes_back_with_it(project):
    cell = project.cell("import holder, atimport", "1.2", requirements=["holder", "atimport"])
    assert cell.outcome == "pass"


@pytest.mark.parametrize("code", ["import findsbug\nfindsbug.use()", "import broken"])
def test_a_bug_that_shows_inside_a_package_keeps_its_newest_version(project, code):
    cell = project.cell(code, "1.4")
    assert (cell.outcome, list(cell.setup.dependencies.values())) == ("error", ["2"])


def test_a_pin_stands_and_its_refusal_is_no_change_in_torch(project):
    script = project.script("import atuse\natuse.use()")
    cell = project.cell("import atuse\natuse.use()", "1.2", requirements="atuse==2")
    assert (cell.outcome, cell.setup.dependencies) == ("error", {"atuse": "2"})
    assert not torchwhen.bisect(script, requirements="atuse==2").changes


def test_a_lower_bound_gets_the_first_version_within_it(project):
    cell = project.cell("import atimport", "1.2", requirements="atimport>1")
    assert (cell.outcome, cell.setup.dependencies) == ("pass", {"atimport": "1.5"})


def test_a_boundary_where_the_package_changes_too_is_run_with_one_version(project):
    verdict = project.bisect("import atimport\nassert torch.V < (1, 5)", good="1.4", bad="1.5")
    (change,) = verdict.changes
    assert (change.shared, change.rivals) == ("atimport 1", ())


def test_a_change_that_is_the_packages_is_not_blamed_on_torch(project):
    verdict = project.bisect("import atimport\nassert atimport.V < 2", good="1.4", bad="1.5")
    assert (verdict.status, verdict.changes) == ("inconclusive", ()), str(verdict)
    assert "atimport 1" in verdict.summary


def test_a_test_suite_falls_back_too_but_gets_nothing_that_it_did_not_declare(project):
    project.write("test_a.py", "import atimport\ndef test_a(): pass")
    project.write("test_b.py", "import torch\ndef test_b():\n    import steady")
    options = {"command": "pytest", "requirements": "atimport", "bisect": False}
    (cell, *_) = torchwhen.matrix(releases="1.2", **options).cells
    assert cell.setup.dependencies["atimport"] == "1"
    assert "steady" not in cell.setup.dependencies
