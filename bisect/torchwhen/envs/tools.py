"""Run a program that builds an environment, so that it never outlives torchwhen."""

import ctypes
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable

_SET_PARENT_DEATH_SIGNAL = 1
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def run_tool(
    command: Sequence[str | Path],
    folder: Path,
    variables: Mapping[str, str] | None = None,
    stdin: str = "",
    patience_seconds: float = float("inf"),
) -> subprocess.CompletedProcess[str]:
    """Raises Unavailable for an end that says nothing about what was being built."""
    name, deadline = Path(command[0]).name, time.monotonic() + patience_seconds
    with ExitStack() as held:
        # Not a pipe: `communicate` does not go on writing to one after a timeout.
        given = held.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        given.write(stdin)
        given.seek(0)
        process = held.enter_context(
            subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                preexec_fn=_die_with_parent,
            )
        )
        try:
            output = None
            while output is None:
                interrupt.check()
                if time.monotonic() > deadline:
                    raise Unavailable(f"{name} did not finish in {patience_seconds:.0f} s")
                with suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=0.1)
        finally:
            process.kill()
    if process.returncode in _FROM_OUTSIDE:
        interrupt.check()
        raise Unavailable(f"{name} was killed from outside")
    if process.returncode and "No space left on device" in output[1]:
        raise Unavailable("the cache's disk is full")
    return subprocess.CompletedProcess(command, process.returncode, *output)


def _die_with_parent() -> None:
    if _prctl:
        _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
