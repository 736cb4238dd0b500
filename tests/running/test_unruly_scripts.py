"""A script is a stranger's code."""

import os
import signal
import uuid

import psutil
import pytest

from waiting import wait_until


def alive(token):
    return [p for p in psutil.process_iter(["cmdline"]) if token in (p.info["cmdline"] or ())]


def lingering(token):
    """Starts a daemon: another session, and a parent that is gone."""
    return f"""
import os, sys, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.execv(sys.executable, [sys.executable, "-c", "import time; time.sleep(600)", "{token}"])
    os._exit(0)
time.sleep(0.3)
"""


def test_children_that_linger_are_killed_and_do_not_hold_up_the_result(project):
    token = uuid.uuid4().hex
    assert project.cell(lingering(token)).outcome == "pass"
    assert not alive(token)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_nothing_outlives_the_tool(project, ending):
    token = uuid.uuid4().hex
    script = project.script(lingering(token) + "time.sleep(600)")
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with project.start("matrix", script, "--releases", "2.0.0", **interruptible) as tool:
        wait_until(lambda: alive(token), 60)
        tool.send_signal(ending)
        assert "Traceback" not in tool.communicate(timeout=60)[1]
    wait_until(lambda: not alive(token), 60)


def test_a_script_that_ignores_sigterm_times_out_and_shows_where(project):
    body = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass"
    cell = project.cell(body, timeout=1)
    assert (cell.outcome, cell.detail) == ("timeout", "over 1 s at line 4")


def test_memory_is_limited_over_the_whole_tree(project):
    project.configure("requirements: []\nmemory: 200 MB")
    body = "import os, time\nos.fork(); os.fork()\nheld = b'x' * 90_000_000\ntime.sleep(50)"
    assert project.cell(body).outcome == "oom"


def test_address_space_and_shared_pages_are_not_memory(project):
    project.configure("requirements: []\nmemory: 200 MB")
    body = """
        import mmap, os, time
        untouched, shared = mmap.mmap(-1, 1 << 30), b"x" * 100_000_000
        os.fork(); os.fork()
        time.sleep(0.5)
    """
    assert project.cell(body).outcome == "pass"


def test_standard_input_is_empty(project):
    assert project.cell("input()").detail.startswith("EOFError")


def test_a_flood_of_output_keeps_its_end(project):
    cell = project.cell("for _ in range(200): print('x' * 1_000_000)\nprint('end')")
    assert cell.outcome == "pass"
    assert cell.stdout.endswith("x\nend\n")


def test_only_allowed_variables_reach_the_script(project, monkeypatch):
    for name in ("API_TOKEN", "PYTHONOPTIMIZE", "PASSED"):
        monkeypatch.setenv(name, "1")
    body = """
        import os, resource
        print([os.environ.get(n) for n in ("API_TOKEN", "PASSED", "SET", "CUDA_VISIBLE_DEVICES")])
        print(__debug__, resource.getrlimit(resource.RLIMIT_STACK)[0] >> 20)
    """
    assert project.cell(body, env=["PASSED", "SET=2"]).stdout == "[None, '1', '2', '']\nTrue 8\n"


def test_data_files_open_and_writes_are_thrown_away(project):
    project.write("data/numbers.txt", "123")
    project.write("../above.txt", "4")
    project.write("neighbour.py", "N = 5")
    before = sorted([*project.folder.rglob("*"), project.folder / "bug.py"])
    body = """
        import neighbour
        print(open("data/numbers.txt").read(), open("../above.txt").read(), neighbour.N)
        for name in ("data/numbers.txt", "data/new.txt", "new.txt"):
            open(name, "w").write("spoilt")
    """
    assert project.cell(body).stdout == "123 4 5\n"
    assert sorted(project.folder.rglob("*")) == before
    assert (project.folder / "data/numbers.txt").read_text() == "123"


def test_files_that_only_a_helper_names_are_safe_too(project):
    kept = ["out/a.pt", "out/deep/b.pt", "log.txt", "../results/run1/c", "bugs/data.txt", ".env"]
    for name in kept:
        project.write(name, "kept")
    (project.folder / "loop").symlink_to("loop")
    helper = """
        import os, shutil
        os.remove("out/a.pt")
        shutil.rmtree("out/deep")
        with open("log.txt", "a") as log:
            log.write("!")
        print(open("log.txt").read(), open("bugs/data.txt").read(), open(".env").read())
    """
    project.write("bugs/one/tidy.py", helper)
    script = project.script(
        "import shutil, tidy; shutil.rmtree('../results/run1')", "bugs/one/b.py"
    )
    assert project.command("run", script, "--release", "2.0").stdout.startswith("kept! kept kept\n")
    assert [(project.folder / name).read_text() for name in kept] == ["kept"] * len(kept)


def test_a_script_that_edits_torch_does_not_alter_later_results(cold_project):
    cold_project.cell("open(torch.__file__, 'a').write('raise SystemExit(9)')")
    assert cold_project.cell("print(1)").outcome == "pass"


def test_a_kill_from_outside_is_no_verdict_on_torch(project):
    pid_file = project.folder / "pid"
    body = f"import os, time\nopen({str(pid_file)!r}, 'w').write(str(os.getpid()))\ntime.sleep(50)"
    with project.start("run", project.script(body), "--release=2.0.0", "--writable=.") as tool:
        for _ in range(2):
            wait_until(lambda: pid_file.exists() and pid_file.read_text(), 60)
            pid = int(pid_file.read_text())
            pid_file.unlink()
            os.kill(pid, signal.SIGTERM)
        assert "unavailable: killed from outside" in tool.communicate(timeout=60)[0]
