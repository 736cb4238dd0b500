"""Kernels that start together and are measured one at a time.

Importing torch takes ten times as long as measuring a quick kernel. So the processes of a round
set up side by side and then wait. Each is measured while all the others sleep, and none exits
before the last is done. That also brings the runs of a pair closer together.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchwhen.common import interrupt


class Turns:
    def __init__(self, count: int) -> None:
        self._changed = threading.Condition()
        self._setting_up = set(range(count))
        self._unmeasured = set(range(count))

    @contextmanager
    def of(self, position: int) -> Iterator[Turn]:
        """A run that ends early gives up its turn."""
        try:
            yield Turn(self, position)
        finally:
            self.step(position, measured=True, wait=False)

    def step(self, position: int, *, measured: bool, wait: bool = True) -> None:
        """Wait for this position's turn, or once it has been measured, for everyone else's."""
        with self._changed:
            self._setting_up.discard(position)
            if measured:
                self._unmeasured.discard(position)
            self._changed.notify_all()
            while wait and (
                self._setting_up or min(self._unmeasured, default=position) != position
            ):
                self._changed.wait(0.2)
                interrupt.check()


class Turn:
    def __init__(self, turns: Turns, position: int) -> None:
        self._turns, self._position = turns, position
        self._ask = self._go = -1

    @contextmanager
    def offered(self, folder: Path) -> Iterator[int]:
        """Make the two pipes that the worker looks for. Yields the one on which it asks."""
        pipes = []
        for name in ("ask", "go"):
            os.mkfifo(folder / name)
            pipes.append(os.open(folder / name, os.O_RDWR))
        self._ask, self._go = pipes
        try:
            yield self._ask
        finally:
            for pipe in pipes:
                os.close(pipe)

    def answer(self) -> None:
        self._turns.step(self._position, measured=os.read(self._ask, 1) == b"D")
        os.write(self._go, b".")
