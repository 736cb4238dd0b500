"""Whose fault it is when the user's project does not build."""

import sys

import pytest
from packaging.tags import platform_tags
from packaging.version import Version

from fake_index import wheel
from torchwhen.common.errors import BuildFailed, Unavailable
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.choosing import choose_python
from torchwhen.envs.local_packages import read_local_package
from torchwhen.envs.provider import Provider
from torchwhen.envs.uv import Uv
from torchwhen.model.needs import Needs
from torchwhen.model.release import Build, Release
from torchwhen.progress import Progress
from torchwhen.releases.configuration import load_config
from torchwhen.releases.sources import Sources

BACKEND = """
import shutil, sys

def build_wheel(folder, *args, **options):
    {first}
    shutil.copy("built", folder + "/mylib-1-py3-none-any.whl")
    return "mylib-1-py3-none-any.whl"
"""


def write_project(project, first="pass", requires=()):
    table = f'requires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]'
    project.write("pyproject.toml", f"[build-system]\n{table}")
    project.write("backend.py", BACKEND.format(first=first))
    (project.folder / "built").write_bytes(wheel("mylib", "1", {"mylib.py": "V = 1"}))


def failures(project, *releases):
    config, cache = load_config(None), LayerCache(project.cache)
    provider = Provider(project.cache, config, cache, Uv(project.index.address, False), Progress())
    choices = {"only": None, "variant": None, "gpu": None, "offline": False}
    catalog = Sources(config, project.cache / "index", "cpu", **choices).catalog([])
    for release in releases:
        with pytest.raises(Unavailable) as raised:
            provider.recipe(catalog.find(release), Needs(projects=(read_local_package("."),)))
        yield raised.value


def test_the_projects_own_error_is_a_failed_build_on_every_release(project):
    write_project(project, "raise ValueError('no such flag')")
    for failure in failures(project, "1.5.0", "2.0.0"):
        assert isinstance(failure, BuildFailed)
        assert str(failure) == "my project could not be built: ValueError: no such flag"


@pytest.mark.parametrize(
    "trouble",
    [
        {"requires": ["a-backend-that-this-index-lacks"]},
        {"first": "raise OSError(28, 'No space left on device')"},
        {"first": "raise ConnectionRefusedError(111, 'Connection refused')"},
        {"first": "sys.exit(\"error: command 'gcc' failed: No such file or directory\")"},
    ],
)
def test_trouble_with_the_index_the_network_or_the_host_is_not(project, trouble):
    write_project(project, **trouble)
    (failure,) = failures(project, "2.0.0")
    assert not isinstance(failure, BuildFailed)


def test_a_build_that_fails_only_with_the_hosts_python_is_made_with_the_releases(
    project, tmp_path, monkeypatch
):
    write_project(project)
    host = tmp_path / "python"
    host.write_text("#!/bin/sh\nexit 1\n")
    host.chmod(0o755)
    with monkeypatch.context() as patched:
        patched.setattr("torchwhen.envs.projects.sys", type(sys)("sys"))
        patched.setattr("torchwhen.envs.projects.sys.executable", str(host), raising=False)
        cell = project.cell("import mylib; print(mylib.V)", requirements=".")
    assert (cell.outcome, cell.stdout) == ("pass", "1\n")


def test_a_failed_build_is_an_error_that_fails_the_run_and_is_tried_again_next_time(
    project, tmp_path
):
    library = tmp_path / "library"
    write_project(project, f"open({str(library)!r})")
    matrix = ("matrix", "--with=.", "--releases=1.5.0", "--fail-on=any", project.script(""))
    done = project.command(*matrix, "--out", str(tmp_path / "out"))
    assert done.returncode == 5
    assert "could not be built: FileNotFoundError" in (tmp_path / "out/matrix.json").read_text()
    library.touch()
    assert project.command(*matrix, "--out", str(tmp_path / "out")).returncode == 0


def test_the_python_that_is_asked_for_is_used_where_the_release_has_a_wheel_for_it():
    wheels = (f"torch-1.8.0-cp3{n}-none-{next(platform_tags())}.whl" for n in (7, 9))
    release = Release(Version("1.8.0"), tuple(Build("pypi", name, "", None) for name in wheels))
    chosen = [choose_python(release, Needs(python=(3, n)), ["3.7"]) for n in (9, 12)]
    assert chosen == [(3, 9), (3, 7)]
