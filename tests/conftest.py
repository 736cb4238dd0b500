import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import torchwhen
from fake_index import FakeIndex

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Project:
    """A user's folder, whose matrix.yaml points at a loopback index."""

    def __init__(self, folder, index, cache):
        self.folder, self.index, self.cache = folder, index, cache
        self.configure()

    def configure(self, more="requirements: []"):
        python = "{}.{}".format(*sys.version_info)
        start = f"sources:\n  pypi: {self.index.address}\npythons: [{python}]\n"
        self.write("matrix.yaml", start + "always_listed: [0.4.1]\n" + textwrap.dedent(more))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return name

    def script(self, body, name="bug.py"):
        return self.write(name, "import torch\n" + textwrap.dedent(body).lstrip("\n"))

    def bisect(self, body, **options):
        return torchwhen.bisect(self.script(body), **options)

    def cell(self, body, release="2.0.0", **options):
        cases = self.script(body)
        (cell,) = torchwhen.matrix(cases, releases=release, bisect=False, **options).cells
        return cell

    def start(self, *arguments, **options):
        command = [Path(sys.executable).with_name("torchwhen"), *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, text=True, **pipes, **options)

    def command(self, *arguments, stdin=""):
        with self.start(*arguments) as process:
            stdout, stderr = process.communicate(stdin, timeout=600)
        assert "torchwhen/cli/main.py" not in stderr, stderr  # a traceback of ours
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with closing(FakeIndex()) as index:
        yield index, tmp_path_factory.mktemp("cache")


def _enter(tmp_path, monkeypatch, index, cache):
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TORCHWHEN_CACHE", str(cache))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Project(folder, index, cache)


@pytest.fixture
def project(shared, tmp_path, monkeypatch):
    """Shares its environments with other tests, but not its results: those are keyed by folder."""
    return _enter(tmp_path, monkeypatch, *shared)


@pytest.fixture
def cold_project(tmp_path, monkeypatch):
    """Has an index and an empty cache of its own, for tests that damage them."""
    with closing(FakeIndex()) as index:
        yield _enter(tmp_path, monkeypatch, index, tmp_path / "cache")


@pytest.fixture
def real_project(tmp_path, tmp_path_factory, monkeypatch):
    """Uses real wheels, in one cache for all such tests and all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if base.name.startswith("popen-") else base) / "real-cache"
    project = _enter(tmp_path, monkeypatch, SimpleNamespace(address="auto"), cache)
    project.write("matrix.yaml", "sources: {pypi: auto}")
    return project
