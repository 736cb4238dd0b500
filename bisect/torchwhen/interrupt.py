"""Ctrl-C reaches only the main thread; this lets the others stop too."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_stopping = threading.Event()


def check() -> None:
    if _stopping.is_set():
        raise KeyboardInterrupt


@contextmanager
def propagated() -> Iterator[None]:
    """Put this inside a thread pool's block, so that the pool has nothing to wait for."""
    try:
        yield
    except KeyboardInterrupt:
        _stopping.set()
        raise


def reset() -> None:
    _stopping.clear()
