"""Run one container as if it were a child process. A program of its own.

The first line of its input holds the container's settings, and the second is passed on. When its
input closes, it removes the container. As a separate process it does so even if the host is killed
between making the container and starting it, a moment that the engine's own clean-up misses.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.models.containers import Container
from docker.utils.socket import STDOUT, frames_iter


def relay(settings: dict[str, Any], line: bytes) -> set[int]:
    """The streams that it wrote to. A container that removes itself takes its exit status along."""
    # If this process is killed too, the container's input closes, and it ends and is removed.
    container = docker.from_env().containers.create(**settings, stdin_open=True, auto_remove=True)
    used = set()
    try:
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        attached: Any = container.attach_socket(params=streams)
        container.start()
        threading.Thread(target=_remove_when_input_closes, args=[container], daemon=True).start()
        getattr(attached, "_sock", attached).sendall(line)  # the SDK's wrapper can only read
        for stream, data in frames_iter(attached, tty=False):  # type: ignore[no-untyped-call]
            used.add(stream)
            (sys.stdout if stream == STDOUT else sys.stderr).buffer.write(data)
    finally:
        _remove(container)
    return used


def _remove_when_input_closes(container: Container) -> None:
    os.read(sys.stdin.fileno(), 1)
    _remove(container)


def _remove(container: Container) -> None:
    with suppress(APIError):  # it is gone already, or going
        container.remove(force=True)
    with suppress(NotFound):
        container.wait(condition="removed", timeout=60)


if __name__ == "__main__":
    try:
        used = relay(json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.readline())
    except (DockerException, OSError) as error:
        sys.exit("Docker says: " + " ".join(str(getattr(error, "explanation", error)).split()))
    sys.exit(STDOUT not in used if used else "its container was stopped from outside")
