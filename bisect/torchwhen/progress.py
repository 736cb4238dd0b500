"""What is happening now, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

lazy from rich import progress
lazy from rich.console import Console

from torchwhen.common.text import printable, size

Advance = Callable[[int], None]


class Progress:
    """Says nothing; the default of the Python API."""

    def say(self, line: str) -> None:
        """Leave a line in the log."""

    @contextmanager
    def doing(self, what: str, total_bytes: int | None = None) -> Iterator[Advance]:
        """Show work while it lasts. The function that this yields counts bytes."""
        yield lambda _: None

    def running(self, what: str) -> AbstractContextManager[object]:
        """Like `doing`, for work whose end leaves a line of its own in the log."""
        return nullcontext()


class LogProgress(Progress):
    """One line an event, for logs and pipes."""

    def say(self, line: str) -> None:
        sys.stderr.write(printable(line) + "\n")

    @contextmanager
    def doing(self, what: str, total_bytes: int | None = None) -> Iterator[Advance]:
        self.say(f"{what} ({size(total_bytes)})" if total_bytes else what)
        yield lambda _: None


class TerminalProgress(Progress):
    """A live line for each piece of work, under the log."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def say(self, line: str) -> None:
        self._live.console.print(printable(line), markup=False, highlight=False, soft_wrap=True)

    def running(self, what: str) -> AbstractContextManager[object]:
        return self.doing(what)

    @contextmanager
    def doing(self, what: str, total_bytes: int | None = None) -> Iterator[Advance]:
        label = f"{what} ({size(total_bytes)})" if total_bytes else what
        with self._lock:
            task = self._live.add_task(printable(label), total=total_bytes)
            self._live.start()
        try:
            yield lambda count: self._live.advance(task, count)
        finally:
            with self._lock:
                self._live.remove_task(task)
                if not self._live.tasks:
                    self._live.stop()
