"""What the docker runner asks of an engine, and says without one. No engine is needed."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from torchwhen.common.errors import Unavailable
from torchwhen.running.docker import container, view
from torchwhen.running.docker.engine import Image
from torchwhen.running.stage import Stage


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TORCHWHEN_CACHE", str(tmp_path / "project/cache"))
    return tmp_path


def stage_in(home, shown=(), python="project/cache/pythons/3.7/bin/python", **variables):
    work = home / "project/cache/work/one"
    environment = SimpleNamespace(
        recipe=SimpleNamespace(interpreter=SimpleNamespace(path=home / python)),
        layers=[SimpleNamespace(files=home / "project/cache/layers/torch")],
    )
    venv = SimpleNamespace(marks=work / "marks")
    return Stage(environment, venv, work, work / "own", home / "tmp", work, shown, variables)


def job_on(device):
    return SimpleNamespace(device=device, memory=10**9, variables={})


def settings(stage, device="cpu", rootless=False):
    return container.settings(job_on(device), stage, Image("id", rootless), Path("order"), ())


def mounts(stage):
    """Without the supervisor's."""
    return {
        mount["Target"]: "empty" if mount["Type"] == "tmpfs" else "rw"[: 2 - mount["ReadOnly"]]
        for mount in settings(stage)["mounts"][1:]
    }


def test_a_container_is_confined_and_its_settings_hold_no_secret(home):
    wanted = settings(stage_in(home, TOKEN="hunter2"))
    assert (wanted["network_mode"], wanted["read_only"]) == ("none", True)
    assert wanted["cap_drop"] == ["ALL"] and "no-new-privileges" in wanted["security_opt"]
    assert wanted["user"] == f"{os.getuid()}:{os.getgid()}"
    assert 10**9 < wanted["mem_limit"] == wanted["memswap_limit"] < 3 * 10**9
    assert not wanted["device_requests"]
    assert wanted["environment"] == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert "hunter2" not in json.dumps(wanted)


def test_a_rootless_engine_knows_the_user_as_root(home, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    assert settings(stage_in(home))["user"].startswith("1234:")
    assert settings(stage_in(home), rootless=True)["user"] == "0:0"


def test_only_the_runs_own_folders_are_writable_and_a_cache_in_the_project_is_hidden(home):
    assert mounts(stage_in(home, (home / "project",))) == {
        f"{home}/project": "r",
        f"{home}/project/cache": "empty",
        f"{home}/project/cache/pythons/3.7": "r",
        f"{home}/project/cache/layers/torch": "r",
        f"{home}/project/cache/work/one": "rw",
        f"{home}/tmp": "rw",
    }


def test_the_home_the_cache_and_the_systems_folders_are_never_mounted(home):
    (link := home / "link").symlink_to(home)
    wide = (home, link, home.parent, home / "project/cache", *map(Path, ("/", "/tmp", "/usr")))
    assert mounts(stage_in(home, wide)) == mounts(stage_in(home))
    with pytest.raises(Unavailable, match="Python that torchwhen installed"):
        settings(stage_in(home, python="/usr/bin/python3"))


@pytest.mark.parametrize(
    ("visible", "count", "devices"),
    [(None, -1, []), ("2, 0", 0, ["2", "0"]), ("GPU-8932f937,-1,0", 0, ["GPU-8932f937"])],
)
def test_a_cuda_run_gets_the_gpus_that_the_user_chose(home, visible, count, devices):
    chosen = {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    stage = stage_in(home, LD_LIBRARY_PATH="/the/hosts/driver", KEPT="1", **chosen)
    wanted = settings(stage, "cuda")
    (request,) = wanted["device_requests"]
    assert (request["Count"], request["DeviceIDs"]) == (count, devices)
    assert request["Capabilities"] == [["gpu"]] and not wanted["environment"]
    assert container.variables(job_on("cuda"), stage) == {"KEPT": "1"}


@pytest.mark.parametrize("name", ["own/events", "own/stacks", "marks/7"])
def test_the_host_follows_no_link_that_a_run_left(home, name):
    stage = stage_in(home)
    for path in (home / "private", *(stage.work / n for n in ("own/events", "own/stacks", name))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    view.require_plain_files(stage)
    (stage.work / name).unlink()
    (stage.work / name).symlink_to(home / "private")
    with pytest.raises(Unavailable, match="tampered"):
        view.require_plain_files(stage)


@pytest.mark.parametrize("command", ["images", "bisect bug.py --runner docker"])
def test_with_no_engine_there_is_one_message_and_no_verdict(project, monkeypatch, command):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{project.cache}/none")
    project.script("")
    done = project.command(*command.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("No Docker engine answers at unix://") == 1
    assert "No such file" in done.stderr and "Downloading" not in done.stderr


def test_a_base_that_is_no_images_name_is_bad_input(project):
    done = project.command("images", "--base", "debian 12")
    assert done.returncode == 2 and "not an image's name" in done.stderr
