"""The cache's folder and `lock --out` may hold files that are the user's."""

import shutil
import sys

import pytest

from torchwhen.common import shipped
from torchwhen.common.files import write_json
from torchwhen.envs import conda, locking
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.pythons import Interpreter, Pythons
from torchwhen.envs.uv import Uv
from torchwhen.progress import Progress

PYTHON = "{}.{}".format(*sys.version_info)
THE_USERS = [
    "work/thesis/chapter.tex",
    "work/tmpab12cd34/draft",
    "work/torchwhen-examples/bug.py",
    "work/notes.txt",
    "layers/attention.py",
    "layers/conv/layer.json",
    "layers/odd/layer.json/inside",
    "locks/sweep",
    f"pythons/{PYTHON}.json",
    f"pythons/{PYTHON}-portable.json",
    f"pythons/{PYTHON}/mine.py",
    "resolved/ticket.json",
    "index/pypi.json",
]


def fill(folder):
    for name in THE_USERS:
        write_json(folder / name, {"mine": name})
    return lambda: [(folder / name).read_text() for name in THE_USERS]


def test_no_command_changes_the_users_files_in_the_caches_folder(cold_project):
    read = fill(cold_project.cache)
    before = read()
    assert cold_project.command("cache", "show").returncode == 0
    assert cold_project.cell("print(1)").outcome == "pass"
    assert cold_project.command("cache", "clear").returncode == 0
    assert read() == before
    assert not list(cold_project.cache.glob("layers/torch-*"))


def test_what_a_killed_run_left_is_still_swept(tmp_path):
    cache = LayerCache(tmp_path)
    with cache.work_folder() as work:
        cache.sweep()
        assert work.exists()
    (work / "half-built").mkdir(parents=True)
    cache.sweep()
    assert not work.exists()


def pythons(root):
    return Pythons(root, LayerCache(root), Uv("http://127.0.0.1:1", False), Progress())


def test_a_python_is_installed_beside_the_users_folder_of_that_name(tmp_path, monkeypatch):
    def install(lock, staging, final):
        (staging / "bin").mkdir(parents=True)
        (staging / f"bin/python{PYTHON}").symlink_to(sys.executable)

    monkeypatch.setattr(conda, "lock_for", lambda python: tmp_path)
    monkeypatch.setattr(conda, "install", install)
    read = fill(tmp_path)
    before = read()
    assert pythons(tmp_path).get(sys.version_info[:2], portable=True).path.is_relative_to(tmp_path)
    assert read() == before


def test_the_python_of_an_older_cache_is_still_used(tmp_path):
    write_json(program := tmp_path / "pythons/3.7/bin/python3.7", 0)
    write_json(tmp_path / "pythons/3.7.json", ["3.7/bin/python3.7", "3.7.12", 1])
    assert pythons(tmp_path).get((3, 7)) == Interpreter(program, "3.7.12")


@pytest.mark.parametrize("python", ["3.6", "3.11"])
def test_lock_refuses_to_overwrite_a_file_that_it_did_not_write(project, python):
    name = project.write(f"python-{python}.lock", "mine")
    done = project.command("lock", "--out", ".")
    assert done.returncode == 2
    assert f"{name} was not written by torchwhen" in done.stderr
    assert [path.read_text() for path in project.folder.glob("*.lock")] == ["mine"]


def test_lock_replaces_its_own_files(tmp_path, monkeypatch):
    shutil.copytree(shipped.LOCKS, tmp_path / "locks")
    monkeypatch.setattr(locking, "_solve", lambda python: ["solved anew"])
    assert locking.write_lock("3.7", tmp_path / "locks").read_text().endswith("solved anew\n")
