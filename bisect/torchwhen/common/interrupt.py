"""Ctrl-C reaches only the main thread; this lets the others stop too, or just one piece of work."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

_LOOK_SECONDS = 0.1
_TIDYING_SECONDS = 0.3
_ITEMS_AHEAD = 16

_stopping = threading.Event()
_this_thread = threading.local()


class Cancelled(BaseException):
    """Work that was started ahead is not needed after all."""


def check() -> None:
    if _stopping.is_set():
        raise KeyboardInterrupt
    if (cancelled := getattr(_this_thread, "cancelled", None)) and cancelled.is_set():
        raise Cancelled


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, _LOOK_SECONDS))


def is_ahead() -> bool:
    """Whether this thread's work may yet be cancelled."""
    return getattr(_this_thread, "cancelled", None) is not None


def cancel_by(event: threading.Event | None) -> None:
    _this_thread.cancelled = event


@contextmanager
def pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Its threads stop with the one that made it, so that it has nothing to wait for."""
    inherited = (getattr(_this_thread, "cancelled", None),)
    with ThreadPoolExecutor(threads, initializer=cancel_by, initargs=inherited) as made:
        try:
            yield made
            made.shutdown()  # here, so that Ctrl-C during this wait is passed on too
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                _stopping.set()
            made.shutdown(wait=False, cancel_futures=True)
            raise


def stoppable[T](items: Generator[T]) -> Generator[T]:
    """The same items, but a stop does not wait for one that is stuck, as on a silent server.

    They are made in a thread that is left to end by itself, so making them must change no file.
    """
    made: queue.Queue[list[T] | BaseException] = queue.Queue(_ITEMS_AHEAD)
    abandoned = threading.Event()

    def hand_over(parcel: list[T] | BaseException) -> None:
        while not abandoned.is_set():
            with suppress(queue.Full):
                made.put(parcel, timeout=_LOOK_SECONDS)
                return

    def make() -> None:
        cancel_by(abandoned)
        try:
            with closing(items):
                for item in items:
                    check()
                    hand_over([item])
            hand_over([])
        except BaseException as error:
            hand_over(error)

    threading.Thread(target=make, daemon=True).start()
    try:
        while True:
            check()
            try:
                parcel = made.get(timeout=_LOOK_SECONDS)
            except queue.Empty:
                continue
            if isinstance(parcel, BaseException):
                raise parcel
            if not parcel:
                return
            yield parcel[0]
    finally:
        abandoned.set()


@contextmanager
def tidying(tidy: Callable[[], object]) -> Iterator[None]:
    """Call `tidy` after the block. A stop waits only a moment: deleting gigabytes takes long."""
    stopped = False
    try:
        yield
    except KeyboardInterrupt, Cancelled:
        stopped = True
        raise
    finally:
        (thread := threading.Thread(target=tidy, daemon=True)).start()
        thread.join(_TIDYING_SECONDS)
        while thread.is_alive() and not stopped:
            check()
            thread.join(_LOOK_SECONDS)


def reset() -> None:
    _stopping.clear()
