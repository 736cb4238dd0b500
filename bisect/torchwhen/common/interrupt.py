"""Ctrl-C reaches only the main thread; this lets the others stop too, or just one piece of work."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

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
        time.sleep(min(left, 0.1))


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
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                _stopping.set()
            made.shutdown(wait=False, cancel_futures=True)
            raise


def reset() -> None:
    _stopping.clear()
