"""The docker runner on a real engine. Skipped unless one answers and has torchwhen's images."""

import json
import signal
from contextlib import closing

import docker
import pytest

import torchwhen
from torchwhen.common.errors import TorchwhenError
from torchwhen.releases.cuda import Gpu
from torchwhen.running import host
from torchwhen.running.docker import container, engine
from waiting import wait_until


@pytest.fixture(scope="module", autouse=True)
def client():
    try:
        for device in engine.IMAGES:
            engine.image_for(device)
    except TorchwhenError as error:
        pytest.skip(str(error))
    with closing(docker.from_env()) as client:
        yield client


def containers_of(client, project):
    ours = client.api.containers(all=True, filters={"label": container.LABEL})
    return [each for each in ours if str(project.folder) in json.dumps(each["Mounts"])]


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("import resource as r; print([r.getrlimit(n) for n in (3, 4, 7)])", "pass"),
        ("import os; os.abort()", "crash"),
        ("raise SystemExit(139)", "error"),
        ("while True: pass", "timeout"),
        ("import time\nheld = b'x' * 300_000_000; time.sleep(9)", "oom"),
    ],
)
def test_both_runners_give_the_same_cell(project, client, body, outcome):
    project.configure(
        f"requirements: []\nmemory: 200 MB\ntimeout: {1 + 20 * (outcome != 'timeout')}"
    )
    local, boxed = (project.cell(body, runner=runner) for runner in ("local", "docker"))
    assert (local.outcome, boxed.setup.runner) == (outcome, "docker")
    assert (boxed.outcome, boxed.detail, boxed.stdout) == (outcome, local.detail, local.stdout)
    assert not containers_of(client, project)


def test_a_crash_is_bisected_with_a_native_backtrace(project):
    body = "if torch.V >= (1, 1): torch.segfault()"
    verdict = project.bisect(body, good="1.0.0", bad="1.1.0", runner="docker")
    assert [change.kind for change in verdict.changes] == ["introduced"]
    assert "#0" in verdict.backtrace


def test_kernels_take_turns(project):
    body = "import time\ndef kernel():\n  print(time.time()); time.sleep(0.2); print(time.time())"
    cells = torchwhen.matrix(
        project.script(body), releases="1.0.0,1.1.0", bisect=False, runner="docker"
    ).cells
    first, second = sorted([float(word) for word in cell.stdout.split()] for cell in cells)
    assert first[-1] <= second[0]


def test_a_script_sees_its_folder_and_nothing_else_of_the_users(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "private.txt").write_text("private")
    project.write("data/rows.txt", "rows")
    body = f"""
        import glob, os, socket
        print(open(glob.glob("*/*.txt")[0]).read(), os.environ["TOKEN"], socket.if_nameindex())
        hidden = "~/private.txt", "../private.txt", "{tmp_path}/private.txt"
        print(any(os.path.exists(os.path.expanduser(path)) for path in hidden))
        print(glob.glob("{project.cache}/*.sqlite"))
        print(any(os.access(p, os.W_OK) for p in ("{project.folder}", torch.__file__, "/usr")))
        open("/tmp/result", "w"), open("result", "w")
    """
    done = project.command(
        "run", project.script(body), "--release=2.0.0", "--runner=docker", "--env=TOKEN=given"
    )
    assert done.stdout.startswith("rows given [(1, 'lo')]\nFalse\n[]\nFalse\n"), done.stderr
    assert ": pass" in done.stdout and not (project.folder / "result").exists()


def test_a_script_in_the_home_folder_gets_only_the_files_beside_it(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))
    files = [project.write(name, "") for name in ("data.pt", ".netrc", ".ssh/id", "letters/one")]
    body = f"import os\nprint([name for name in {files} if os.path.exists(name)])"
    assert project.cell(body, runner="docker").stdout == "['data.pt']\n"
    assert all((project.folder / name).exists() for name in files)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["just made", "running"])
def test_no_container_outlives_the_tool(project, client, ending, moment):
    script = project.script("import time; time.sleep(300)")
    arguments = "run", script, "--release=2.0.0", "--runner=docker", "--env=TOKEN=hunter2"
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with project.start(*arguments, "--timeout=300", **interruptible) as tool:
        (made,) = wait_until(lambda: containers_of(client, project))
        if moment == "running":
            wait_until(lambda: containers_of(client, project)[0]["State"] == "running")
            wait_until(lambda: len(client.api.top(made["Id"])["Processes"]) > 1)
            assert "hunter2" not in json.dumps(client.api.inspect_container(made["Id"]))
        tool.send_signal(ending)
    if ending == signal.SIGKILL:
        wait_until(lambda: not containers_of(client, project))
    assert not containers_of(client, project)


def test_a_container_that_is_killed_is_no_verdict_on_torch(project, client):
    script = project.script("import time; time.sleep(300)")
    with project.start("run", script, "--release=2.0.0", "--runner=docker") as tool:
        wait_until(lambda: [c for c in containers_of(client, project) if c["State"] == "running"])
        client.api.kill(containers_of(client, project)[0]["Id"])
        answer = tool.communicate(timeout=60)[0]
    assert "unavailable" in answer and "stopped from outside" in answer


def test_a_missing_image_stops_the_command(project, monkeypatch):
    monkeypatch.setitem(engine.IMAGES, "cpu", "torchwhen-never-built")
    engine.image_for.cache_clear()
    with pytest.raises(TorchwhenError, match="Build it with `torchwhen images`"):
        project.cell("", runner="docker")


@pytest.mark.skipif(bool(host.gpu()), reason="this engine may well have the toolkit")
def test_an_engine_without_the_nvidia_toolkit_makes_cuda_cells_unavailable(project, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(host, "gpu", lambda: Gpu("a GPU", "600", None))
    cell = project.cell("", runner="docker", device="cuda")
    assert cell.outcome == "unavailable"
    assert "NVIDIA Container Toolkit. Docker says: " in cell.detail
