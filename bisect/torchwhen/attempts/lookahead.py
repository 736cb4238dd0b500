"""Work that a search will probably ask for next, done on the cores that its present run leaves."""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from torchwhen.common import interrupt

Undo = Callable[[], object] | None  # for work that turns out not to be needed
Work = Callable[[], Undo]


@dataclass(frozen=True)
class _Task:
    cancelled: threading.Event
    future: Future[Undo]


class Lookahead:
    """An error in such work is dropped: it comes again if the search does ask for it."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._tasks: dict[Hashable, _Task] = {}
        self._claimed: list[threading.Event] = []
        self._unfinished: list[Future[Undo]] = []

    @property
    def is_busy(self) -> bool:
        self._unfinished = [future for future in self._unfinished if not future.done()]
        return bool(self._unfinished)

    def start(self, wanted: Mapping[Hashable, Work]) -> None:
        for name, work in wanted.items():
            if name not in self._tasks:
                cancelled = threading.Event()
                self._tasks[name] = _Task(cancelled, self._pool.submit(_until, cancelled, work))
                self._unfinished.append(self._tasks[name].future)

    def claim(self, name: Hashable) -> None:
        """The search has come to this. It goes on if it has begun, and is never undone."""
        if task := self._tasks.pop(name, None):
            task.future.cancel()
            self._claimed.append(task.cancelled)

    def keep_only(self, names: Collection[Hashable]) -> None:
        for name in self._tasks.keys() - names:
            task = self._tasks.pop(name)
            task.cancelled.set()
            task.future.cancel()
            task.future.add_done_callback(_undo)

    def stop(self) -> None:
        """Returns once nothing is running."""
        self.keep_only(())
        while self._claimed:
            self._claimed.pop().set()
        wait(self._unfinished)


def _until(cancelled: threading.Event, work: Work) -> Undo:
    interrupt.cancel_by(cancelled)
    return work()


def _undo(future: Future[Undo]) -> None:
    if not future.cancelled() and not future.exception() and (undo := future.result()):
        undo()
