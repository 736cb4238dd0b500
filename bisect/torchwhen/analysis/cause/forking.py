"""Try candidate scripts quickly, in forks on both sides. What they choose is run afresh later."""

import json
import os
import re
import select
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from torchwhen.analysis.cause.sides import Note, OutOfTime, Sides
from torchwhen.cases.making import make_case
from torchwhen.common import interrupt
from torchwhen.envs.distributions import requirement_for
from torchwhen.model.attempt import Attempt
from torchwhen.model.case import Case
from torchwhen.model.job import Job, Probe
from torchwhen.model.needs import package_name
from torchwhen.model.release import Release
from torchwhen.model.signatures import words_of
from torchwhen.running.imported import certain_imports

_SECONDS_TO_A_HANG, _MOST_SECONDS = 3.0, 20.0


class Forks(ExitStack):
    """A side's process starts when it is first asked, and ends with this block."""

    def __init__(self, sides: Sides) -> None:
        super().__init__()
        self.sides = sides
        self._servers: dict[Release, tuple[int, int, Future[Attempt]]] = {}
        self._answers: dict[tuple[Release, str], Note] = {}

    def run(self, release: Release, script: str) -> Note:
        """Its `ending`: pass, crash, hang or an exception's type, which has a `message`."""
        if (release, script) not in self._answers:
            self._answers[release, script] = self._ask(release, script)
        return self._answers[release, script]

    def fails_alike(self, script: str) -> bool:
        """It fails on the bad side as the user's script does, and passes on the good side."""
        seen, ended = self.sides.seen_bad, self.run(self.sides.bad, script)
        expected = {"crash": "crash", "timeout": "hang"}.get(seen.outcome, seen.cause)
        said = replace(seen, message=ended.get("message", seen.message))
        is_alike = ended["ending"] == expected and words_of(said) == words_of(seen)
        return is_alike and self.run(self.sides.good, script)["ending"] == "pass"

    def _ask(self, release: Release, script: str) -> Note:
        if not self._servers:
            self._servers = {side: self._start(side) for side in (self.sides.bad, self.sides.good)}
        asked, told, server = self._servers[release]
        may_hang = self.sides.seen_bad.outcome == "timeout" and release == self.sides.bad
        order = {"script": script, "seconds": _SECONDS_TO_A_HANG if may_hang else _MOST_SECONDS}
        unsent, answer = json.dumps(order).encode() + b"\n", b""
        while not answer.endswith(b"\n"):
            interrupt.check()
            if self.sides.seconds_left <= 0:
                raise OutOfTime
            if server.done():
                return {"ending": "unavailable"}
            readable, writable, _ = select.select([told], [asked] if unsent else [], [], 0.1)
            if writable:
                unsent = unsent[os.write(asked, unsent) :]
            if readable:
                answer += os.read(told, 1 << 20)
        return dict(json.loads(answer))

    def _start(self, release: Release) -> tuple[int, int, Future[Attempt]]:
        job, folder = self.sides.job, Path(tempfile.mkdtemp(dir=self.sides.scratch))
        pipes = []
        for name in ("asked", "told"):
            os.mkfifo(folder / name)
            pipes.append(os.open(folder / name, os.O_RDWR | os.O_NONBLOCK))
        serving = replace(
            plain_job(job, _server(job.case), self.sides.seen_bad),
            probe=Probe("forks", folder),
            timeout=self.sides.seconds_left + _MOST_SECONDS,
            watched=False,
        )
        stop = threading.Event()
        pool = self.enter_context(ThreadPoolExecutor(1, "forks", interrupt.cancel_by, (stop,)))
        for pipe in pipes:
            self.callback(os.close, pipe)
        self.callback(stop.set)
        return pipes[0], pipes[1], pool.submit(self.sides.runner, serving, release)


def _server(case: Case) -> str:
    """It imports what is slow to import, so that each fork need not."""
    modules = sorted(certain_imports(case))
    if re.search(r"optim|compile", case.source):
        modules.append("torch._dynamo")
    return f"import torch, torchwhen_inside.probes.forks as forks\nforks.serve({modules})\n"


def plain_job(job: Job, script: str, seen: Attempt) -> Job:
    """Another script in an empty folder, with the packages that the user's own needed."""
    case = replace(make_case(script, "reproducer", "reproducer.py", None), pythons=job.case.pythons)
    has = seen.setup.dependencies if seen.setup else {}
    imported = filter(None, map(requirement_for, certain_imports(job.case)))
    added = (text for text in imported if package_name(text) in has)
    needs = replace(job.needs, requirements=tuple(sorted({*job.needs.requirements, *added})))
    return replace(job, case=case, needs=needs, metric="outcome", number=None, only=(), writable=())
