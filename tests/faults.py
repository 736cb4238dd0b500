"""Kills and faults for a bisect on the loopback index, and what must hold after each.

test_faults.py tries each kind once. `python tests/faults.py` makes 100 kills and 50 faults.
"""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from fake_index import FakeIndex, Handler

SCRIPT = "import torch, helper\nassert torch.V < (1, 5)\n"
BISECT = ["bisect", "bug.py", "--good=1.3", "--bad=1.5.1", "--with=helper", "--json"]
RIGHT = [["introduced", "1.4.0", "1.5.0", []]]


class _Faulty(Handler):
    """Spoils some replies, from the one numbered `first_spoilt` on."""

    def send(self, status, body, kind="application/octet-stream", **headers):
        index = self.server.index
        index.replies += 1
        fault = index.fault if 0 <= index.replies - index.first_spoilt < index.spoilt else None
        index.injected += bool(fault)
        if fault == "rate limit":
            return super().send(429, b"", **{"Retry-After": "1"})
        if fault == "server error":
            return super().send(503, b"")
        if fault == "corrupt" and len(body) > 1:
            at = index.random.randrange(len(body))
            body = body[:at] + bytes([body[at] ^ 0x55]) + body[at + 1 :]
        if fault in ("cut", "stall"):
            headers["Content-Length"], body = len(body), body[: len(body) // 2]
        with suppress(OSError):
            super().send(status, body, kind, **headers)
        if fault == "stall":
            time.sleep(index.stall_seconds)
        return None


class Trial:
    def __init__(self, folder, seed, stall_seconds=40):
        self.folder, self.random = folder, random.Random(seed)
        self.cache = folder / "cache"
        self.index = index = FakeIndex(handler=_Faulty)
        index.random, index.stall_seconds = self.random, stall_seconds
        index.fault, index.replies, index.first_spoilt, index.spoilt = None, 0, 0, 0
        index.injected = 0
        for name in ("work", "tmp"):
            (folder / name).mkdir()
        python = "{}.{}".format(*sys.version_info)
        settings = f"sources: {{pypi: '{index.address}'}}\npythons: [{python}]\nrequirements: []"
        (folder / "work/matrix.yaml").write_text(settings)
        (folder / "work/bug.py").write_text(SCRIPT)
        started = time.monotonic()
        self.recover()
        self.seconds, self.replies = time.monotonic() - started, index.replies

    def close(self):
        self.index.close()

    def start(self, *more):
        variables = {"TORCHWHEN_CACHE": str(self.cache), "TMPDIR": str(self.folder / "tmp")}
        return subprocess.Popen(
            [sys.executable, "-m", "torchwhen", *BISECT, *more],
            cwd=self.folder / "work",
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def empty(self):
        for entry in self.cache.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def stored(self):
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.cache / "results.sqlite")) as db:
            return set(db.execute("SELECT id, attempt FROM attempts"))
        return set()

    def under_fault(self, run):
        """It may heal or give up, but it never blames torch. Returns whether it healed."""
        stdout, stderr = run.communicate(timeout=600)
        assert "Traceback" not in stderr, stderr
        if not stdout:
            assert run.returncode in (1, 3) and "torchwhen: " in stderr, stderr
            return False
        verdict = json.loads(stdout)
        for cell in verdict["cells"]:
            right = "pass" if cell["release"] < "1.5" else "wrong"
            assert cell["outcome"] in (right, "unavailable"), cell
        for change in verdict["changes"]:
            assert change["before"] <= "1.4.0" < "1.5.0" <= change["after"], change
        return _changes(verdict) == RIGHT

    def recover(self):
        """The next run is right, has lost nothing, and leaves nothing behind."""
        deadline = time.monotonic() + 5
        while left := self._processes():
            assert time.monotonic() < deadline, left
            time.sleep(0.05)
        before = self.stored()
        self.index.fault = None
        stdout, stderr = self.start().communicate(timeout=600)
        assert stdout and _changes(json.loads(stdout)) == RIGHT, stdout + stderr
        assert before <= self.stored()
        assert not [*self.cache.glob("work/*"), *self.folder.glob("tmp/tw*")]
        assert all((layer / "layer.json").exists() for layer in self.cache.glob("layers/*"))
        assert not self._processes()

    def kill(self, how):
        """Returns whether it was still running."""
        self.empty()
        run = self.start()
        time.sleep(self.random.uniform(0, self.seconds * 0.9))
        running = run.poll() is None
        with suppress(ProcessLookupError):
            (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
        _, stderr = run.communicate(timeout=60)
        finished = sum(": pass" in line or ": wrong" in line for line in stderr.splitlines())
        assert len(self.stored()) >= finished - 2, stderr  # a line comes just before its commit
        self.recover()
        return running

    def spoil_downloads(self, fault):
        self.empty()
        index = self.index
        index.fault, index.injected, index.replies = fault, 0, 0
        index.first_spoilt = self.random.randint(1, self.replies * 2 // 3)
        index.spoilt = 1 if fault == "stall" else self.random.choice([1, 2, 8])
        healed = self.under_fault(self.start())
        assert index.injected
        self.recover()
        return healed

    def damage(self, how):
        pattern = {"bytecode": "torch/__pycache__/*.pyc", "manifest": "../layer.json"}
        for layer in self.cache.glob("layers/torch-*"):
            files = sorted(layer.glob("site-packages/" + pattern.get(how, "torch/*.py")))
            for file in self.random.sample(files, min(1, len(files))):
                if how == "deleted":
                    file.unlink()
                else:
                    file.write_bytes(file.read_bytes()[:40])
        healed = self.under_fault(self.start("--fresh"))
        self.recover()
        return healed

    def share(self):
        self.empty()
        runs = [self.start() for _ in range(3)]
        healed = all(list(map(self.under_fault, runs)))
        self.recover()
        return healed

    def fill_the_disk(self):
        """Needs the right to mount a file system."""
        with _mounted(self.cache, f"size={self.random.randint(8, 330)}k") as resize:
            healed = self.under_fault(self.start())
            resize("size=200m")
            self.recover()
        self.recover()
        return healed

    def _processes(self):
        seen = psutil.process_iter(["cmdline", "cwd"])
        return [p.info for p in seen if str(self.folder) in str(p.info) and p.pid != os.getpid()]


@contextmanager
def _mounted(folder, size):
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "tmpfs", folder], check=True)
    try:
        yield lambda new: subprocess.run(["mount", "-o", f"remount,{new}", folder], check=True)
    finally:
        subprocess.run(["umount", folder], check=True)


def _changes(verdict):
    return [[c["kind"], c["before"], c["after"], c["untested"]] for c in verdict["changes"]]


DOWNLOAD_FAULTS = ("cut", "stall", "corrupt", "rate limit", "server error")
DAMAGE = ("deleted", "truncated", "bytecode", "manifest")


def main(seed=1, kills=100, faults=50):
    with tempfile.TemporaryDirectory() as folder, closing(Trial(Path(folder), seed)) as trial:
        kinds = [
            *[(trial.spoil_downloads, fault) for fault in DOWNLOAD_FAULTS],
            *[(trial.damage, how) for how in DAMAGE],
            (trial.share,),
            (trial.fill_the_disk,),
        ]
        for number in range(faults):
            inject, *how = kinds[number % len(kinds)]
            print(inject.__name__, *how, "healed" if inject(*how) else "gave up", flush=True)
        landed = 0
        while landed < kills:
            landed += trial.kill(how := (signal.SIGKILL, signal.SIGINT)[landed % 2])
            print(landed, how.name, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
