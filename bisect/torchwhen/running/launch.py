"""Start the worker under a supervisor, and wait for it."""

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable
from torchwhen.model.job import Job
from torchwhen.running import host, supervisor
from torchwhen.running.stage import Stage, Start
from torchwhen.running.turns import Turn
lazy from torchwhen.running.docker import container

Transcripts = tuple[Path, Path] | None  # files for the whole of standard output and error

# The user's folder joins sys.path only after the worker has imported what it needs.
_START_WORKER = "import sys; del sys.path[0]; import torchwhen_inside.worker as w; w.main()"
# Symbols are read only once the crash has happened, and only for the libraries that matter.
_GDB = (
    "set auto-solib-add off",
    "set disable-randomization off",
    "set print frame-arguments none",
    "run",
    "sharedlibrary torch\\|c10\\|caffe2\\|libc\\.\\|libstdc\\|python\\|omp",
    "backtrace 25",
    "echo THREADS\\n",
    "thread apply 1 backtrace 40",
)


def runner_identity(job: Job) -> str:
    """What a stored result has to share with this run's surroundings."""
    if job.runner == "local":
        return job.runner
    return f"{job.runner} {container.identity(job)}"


@dataclass(frozen=True)
class Attended:
    """A command of the user's own in place of the worker, and its three standard streams."""

    command: Sequence[str]
    streams: Sequence[int]


def launch(
    job: Job,
    stage: Stage,
    transcripts: Transcripts,
    turn: Turn | None,
    attended: Attended | None = None,
) -> dict[str, Any]:
    """The supervisor's answer: how the run ended, and which files it asked for."""
    own, kills = stage.own, host.out_of_memory_kills()
    command = [str(stage.venv.python), "-c", _START_WORKER]
    if job.debugged:
        command = ["gdb", "-nx", "-batch", *(f"-ex={line}" for line in _GDB), "--args", *command]
    order = {
        "command": attended.command if attended else command,
        "streams": attended and attended.streams,
        "folder": str(stage.cwd),
        "events": str(own / "events"),
        "timeout": job.timeout,
        "memory": job.memory,
        "cores": sorted(os.sched_getaffinity(0)) if job.runner == "docker" else None,
        "kept_bytes": job.kept_output_bytes,
        "transcripts": [str(path) for path in transcripts] if transcripts else [None, None],
        **stage.confinement,
    }
    (own / "order.json").write_text(json.dumps(order, default=str))
    with (
        _start(job, stage, own / "order.json", transcripts) as start,
        tempfile.TemporaryFile("w+", dir=own) as answer,  # nameless: `own` is the script's too
        turn.offered(own) if turn else nullcontext() as asking,
    ):
        with _supervisor(start.command, answer, attended.streams if attended else ()) as process:
            assert process.stdin and process.stderr
            process.stdin.writelines(json.dumps(line).encode() + b"\n" for line in start.lines)
            process.stdin.flush()
            while _readable(process.stderr.fileno(), asking) == [asking] and turn:
                turn.answer()
            complaint = process.stderr.read().decode(errors="replace").strip().split("\n")[-1]
        if process.returncode:
            raise Unavailable(f"its supervisor ended early: {complaint or process.returncode}")
        answer.seek(0)
        return dict(json.load(answer), killed_for_memory=host.out_of_memory_kills() > kills)


def _start(
    job: Job, stage: Stage, order: Path, transcripts: Transcripts
) -> AbstractContextManager[Start]:
    if job.runner == "local":
        command = [sys.executable, "-P", "-c", supervisor.START, *supervisor.__path__, str(order)]
        return nullcontext(Start(command, [stage.variables]))
    return container.supervised(job, stage, order, transcripts or ())


@contextmanager
def _supervisor(
    command: list[str], answer: IO[str], streams: Sequence[int]
) -> Iterator[subprocess.Popen[bytes]]:
    """Leaving the block closes its input, which tells it to kill everything, and waits."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=answer, stderr=pipe, start_new_session=True, pass_fds=streams
    )
    try:
        yield process
    finally:
        process.communicate()  # after Ctrl-C, Popen's own block waits only a quarter second


def _readable(*pipes: int | None) -> list[int]:
    waiting = select.poll()
    for pipe in filter(None, pipes):
        waiting.register(pipe, select.POLLIN)
    while not (ready := waiting.poll(100)):
        interrupt.check()
    return [pipe for pipe, _ in ready]
