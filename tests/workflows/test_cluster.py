import os
import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from distributed import LocalCluster

import torchwhen
from torchwhen.attempts.cluster import remote, workers
from torchwhen.attempts.cluster.remote import Worker
from torchwhen.attempts.cluster.workers import Share, choose_worker
from torchwhen.common.errors import BadInput, TorchwhenError
from waiting import wait_until

BUG = """
    # /// script
    # dependencies = ["helper"]
    # [tool.torchwhen]
    # devices = ["cpu", "cuda"]
    # variants.safe = { args = ["safe"], control = true }
    # ///
    import os, sys, time
    torch.added_in_1_3()
    open(os.path.join(os.environ["SIGNALS"], torch.__version__), "w").close()
    while torch.V == (1, 4, 0) and os.path.exists(os.path.join(os.environ["SIGNALS"], "hold")):
        time.sleep(0.05)
    assert "safe" in sys.argv or torch.V < (1, 5)
"""
KERNEL = """
    import os, time
    mark = os.path.join(os.environ["SIGNALS"], torch.__version__)
    open(mark, "w").close()
    while torch.V == (1, 5, 0) and os.path.exists(os.path.join(os.environ["SIGNALS"], "hold")):
        time.sleep(0.05)
    def kernel():
        time.sleep(0.05 if torch.V >= (1, 5) else 0.002)
"""


class Cluster:
    """A scheduler on loopback, and workers that share neither a cache nor a folder."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.processes = folder, stack, {}
        options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
        self.scheduler = stack.enter_context(LocalCluster(**options))
        self.address = self.scheduler.scheduler_address

    def start(self, *names):
        for name in names:
            (home := self.folder / name).mkdir()
            command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
            command += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--nthreads", "1"]
            variables = os.environ | {"TORCHWHEN_CACHE": str(home / "cache")}
            variables.pop("SIGNALS", None)
            process = subprocess.Popen(
                [*command, "--local-directory", str(home)], cwd=home, env=variables
            )
            self.stack.enter_context(process)
            self.stack.callback(process.kill)
            self.processes[name] = process
        wait_until(lambda: len(self.scheduler.scheduler.workers) == len(names))

    def busy(self):
        """The process of the worker that has a task."""
        (worker,) = (w for w in self.scheduler.scheduler.workers.values() if w.processing)
        return next(p for p in self.processes.values() if p.pid == worker.pid)

    def releases(self, name):
        with sqlite3.connect(self.folder / name / "cache/results.sqlite") as db:
            wheels = db.execute("SELECT attempt ->> '$.setup.wheel' FROM attempts").fetchall()
        db.close()
        return Counter(wheel.split("-")[1] for (wheel,) in wheels)


@pytest.fixture
def cluster(project, tmp_path, monkeypatch):
    (tmp_path / "signals").mkdir()
    monkeypatch.setenv("SIGNALS", str(tmp_path / "signals"))
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def table(matrix):
    return matrix.model_dump(exclude={"date": True, "cells": {"__all__": {"date"}}})


def with_a_worker_killed(cluster, release, run):
    """Kills the worker that is running the script on `release`."""
    signals = cluster.folder / "signals"
    (signals / release).unlink(missing_ok=True)
    (signals / "hold").touch()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        try:
            wait_until(lambda: running.done() or (signals / release).exists())
            assert not running.done(), running.result()
            (victim := cluster.busy()).kill()
            victim.wait()
        finally:
            (signals / "hold").unlink()
        return running.result()


def test_two_workers_give_the_local_table_even_if_one_is_killed(project, cluster):
    project.configure("requirements: [{require: helper==1.0, releases: <1.5}]")
    script, options = project.script(BUG), {"releases": "1.2.1,1.3,1.4,1.5.1", "env": "SIGNALS"}
    options["writable"] = cluster.folder / "signals"
    local = torchwhen.matrix(script, **options)
    assert [(c.after, c.shared) for c in local.findings[0].changes] == [("1.5.0", "helper 1.0")]
    cluster.start("a", "b")

    def run(**more):
        return torchwhen.matrix(script, scheduler=cluster.address, **options, **more)

    assert table(run()) == table(local)
    a, b = stored = [cluster.releases(name) for name in "ab"]
    assert a and b and not a.keys() & b.keys()
    assert table(run()) == table(local)
    assert [cluster.releases(name) for name in "ab"] == stored
    assert table(with_a_worker_killed(cluster, "1.4.0", lambda: run(fresh=True))) == table(local)


def test_a_kernel_that_loses_its_worker_is_measured_anew_on_one_other(project, cluster):
    cluster.start("a", "b")
    options = {"releases": "1.4,1.5.1", "threshold": 100, "env": "SIGNALS"}
    options["writable"] = cluster.folder / "signals"
    matrix = with_a_worker_killed(
        cluster,
        "1.5.0",
        lambda: torchwhen.matrix(project.script(KERNEL), scheduler=cluster.address, **options),
    )
    assert [(c.kind, c.after) for f in matrix.findings for c in f.changes] == [("slower", "1.5.0")]
    (survivor,) = (name for name, process in cluster.processes.items() if process.poll() is None)
    assert cluster.releases(survivor) == {cell.release: cell.attempts for cell in matrix.cells}


def test_what_a_worker_cannot_do_is_refused(project, cluster, monkeypatch):
    script = project.script("open('part%d.txt' % 1)")
    project.write("part1.txt", "")
    options = {"releases": "2.0", "scheduler": cluster.address}
    monkeypatch.setattr(workers, "WAIT_FOR_WORKERS_SECONDS", 0)
    with pytest.raises(TorchwhenError, match="has no worker"):
        torchwhen.matrix(script, **options)
    cluster.start("a")
    with pytest.raises(BadInput, match=r"names part1\.txt"):
        torchwhen.matrix(script, **options)
    monkeypatch.setattr(remote, "code_digest", lambda: "edited")
    with pytest.raises(BadInput, match="another version"):
        torchwhen.matrix(script, **options)


@pytest.mark.parametrize(
    "body", ["import own", "from data import x", "open('data/x.txt')", "print('data/*.txt')"]
)
def test_a_script_with_files_of_its_own_is_refused_before_connecting(project, body):
    project.write("own.py", "")
    project.write("data/x.txt", "")
    with pytest.raises(BadInput, match="not on the workers"):
        torchwhen.matrix(project.script(body), scheduler="")


def test_no_scheduler_and_no_dask_are_clear_errors(project, monkeypatch):
    script = project.script("pass")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(BadInput, match="No Dask scheduler answers"):
            torchwhen.matrix(script, scheduler=address)
        for mistaken in ("", f"http://{address}", "127.0.0.1:port"):
            with pytest.raises(BadInput, match="such as tcp://"):
                torchwhen.matrix(script, scheduler=mistaken)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(BadInput, match="extra, cluster"):
            torchwhen.matrix(script, scheduler=address)


def test_gpu_work_goes_to_a_gpu_and_a_release_back_to_its_worker():
    plain = Worker("plain", "one", False, "", frozenset({"2.0"}))
    gpu = Worker("gpu", "two", True, "", frozenset())
    assert choose_worker(Share("2.0", True), [plain, gpu], Counter(gpu=9)) is gpu
    assert choose_worker(Share("2.0", False), [gpu, plain], Counter(plain=2)) is plain
    assert choose_worker(Share("2.0", False), [gpu, plain], Counter(plain=9)) is gpu
    assert choose_worker(Share("2.1", False), [plain, gpu], Counter(plain=1)) is gpu
