"""Start the ranks of a distributed script, as torchrun does on the releases that have it."""

import contextlib
import faulthandler
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import Any, Dict, List

from .events import emit

_START_WORKER = "import sys; del sys.path[0]; import torchwhen_inside.worker as w; w.main()"
_GRACE_SECONDS = 1.0  # after a rank has failed, for the others to show how they end
_LOOK_SECONDS = 0.01


def run(count: int) -> None:
    """Ends this process. The host learns from the events which rank failed first, and how."""
    shared = _variables(count)
    # Rank 0 prints as it goes. The others' output follows in order, so that it can be compared.
    kept = [(tempfile.TemporaryFile(), tempfile.TemporaryFile()) for _ in range(1, count)]  # noqa: SIM115
    ranks = []
    for number, (stdout, stderr) in enumerate([(None, None), *kept]):
        own = dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK", "TORCHWHEN_RANK"), str(number))
        command = [sys.executable, "-c", _START_WORKER]
        ranks.append(subprocess.Popen(command, env={**shared, **own}, stdout=stdout, stderr=stderr))
    emit("ranks", pids=[rank.pid for rank in ranks])

    def show_output() -> None:
        while kept:
            for file, stream in zip(kept.pop(0), (sys.stdout, sys.stderr)):
                file.seek(0)
                shutil.copyfileobj(file, stream.buffer)
                stream.flush()

    def time_is_up(*_: object) -> None:
        for rank in ranks:
            with contextlib.suppress(OSError):
                rank.send_signal(signal.SIGUSR2)
        show_output()

    faulthandler.unregister(signal.SIGUSR2)
    signal.signal(signal.SIGUSR2, time_is_up)
    failed = _wait(list(ranks))
    for rank in ranks:
        rank.kill()
    show_output()
    os._exit(1 if failed else 0)


def _variables(count: int) -> Dict[str, str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    defaults = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo"}
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(count))
    group = {"GROUP_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    return {**defaults, **os.environ, **sizes, **group}


def _wait(running: List[Any]) -> bool:
    """Whether a rank failed. The others may then wait for it for ever."""
    deadline = None
    while running and (deadline is None or time.monotonic() < deadline):
        time.sleep(_LOOK_SECONDS)
        for rank in [each for each in running if each.poll() is not None]:
            running.remove(rank)
            emit("rank-ended", rank=rank.pid, status=rank.returncode)
            if rank.returncode and deadline is None:
                deadline = time.monotonic() + _GRACE_SECONDS
    return deadline is not None
