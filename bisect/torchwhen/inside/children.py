"""Report failures in threads and child processes, which leave the script's exit status at 0.

Every Python process of a run installs this. The host decides which of the failures count.
"""

import atexit
import contextlib
import faulthandler
import functools
import os
import sys
from typing import Any, Callable, Dict, List

from . import exceptions, folders, listings, runners, seeds
from .events import emit
from .imports import after_import


def install() -> None:
    _watch_uncaught()
    _catch_signals()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_catch_signals)
    after_import("threading", _watch_threads)
    after_import("concurrent.futures._base", _watch_futures)
    after_import("multiprocessing.process", _watch_processes)
    for name in ("torch.utils.data.dataloader", "torch.utils.data._utils.signal_handling"):
        after_import(name, _keep_workers_stacks)
    runners.install()
    seeds.install()
    folders.install()
    listings.install()


def _catch_signals() -> None:
    with contextlib.suppress(OSError):  # the process may be another user's, or out of descriptors
        exceptions.catch_signals()


def _watch_uncaught() -> None:
    show = sys.excepthook

    def report_and_show(kind: Any, error: BaseException, frames: Any) -> None:
        # A script may call this itself, to print an exception that it has caught.
        if sys._getframe().f_back is None:
            exceptions.report(error)
        show(kind, error, frames)

    sys.excepthook = report_and_show


def _watch_threads(threading: Any) -> None:
    """A script that sets its own hook handles these failures, and so replaces this one."""
    # Before Python 3.8 there is no hook, but only an uncaught exception is formatted.
    name = "excepthook" if hasattr(threading, "excepthook") else "_format_exc"
    show = getattr(threading, name)

    def report_and_show(*args: Any) -> Any:
        error = args[0].exc_value if args else sys.exc_info()[1]
        daemon = threading.current_thread().daemon
        torn_down = daemon and not threading.main_thread().is_alive()
        if error is not None and not isinstance(error, SystemExit) and not torn_down:
            exceptions.report(error, "thread-raised", background=daemon)
        return show(*args)

    setattr(threading, name, report_and_show)


def _watch_futures(futures: Any) -> None:
    """A pool keeps its tasks' exceptions, and says nothing if the script never asks for one."""
    first: List[Dict[str, Any]] = []
    asked: List[bool] = []
    set_exception = futures.Future.set_exception

    def noted(self: Any, exception: Any) -> None:
        if exception is not None and not first:
            first.append(exceptions.describe(exception))
        set_exception(self, exception)

    def asking(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def ask(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(self, *args, **kwargs)
            finally:
                if self._exception is not None:
                    asked[:] = [True]

        return ask

    def report() -> None:
        if first and not asked:
            emit("thread-raised", background=True, **first[0])

    futures.Future.set_exception = noted
    futures.Future.result = asking(futures.Future.result)
    futures.Future.exception = asking(futures.Future.exception)
    atexit.register(report)


def _watch_processes(process: Any) -> None:
    """multiprocessing prints a child's exception itself, past sys.excepthook."""
    bootstrap = process.BaseProcess._bootstrap

    def watched_bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        run = self.run

        def watched_run() -> None:
            try:
                run()
            except Exception as error:
                exceptions.report(error, "child-raised", background=self.daemon)
                raise

        self.run = watched_run
        _catch_signals()
        return bootstrap(self, *args, **kwargs)

    process.BaseProcess._bootstrap = watched_bootstrap


def _keep_workers_stacks(module: Any) -> None:
    """A DataLoader's worker sets signal handlers of its own. Ours go in front of them."""
    original = getattr(module, "_set_worker_signal_handlers", None)

    def set_both() -> None:
        faulthandler.disable()
        if original:
            original()
        _catch_signals()

    if original:
        module._set_worker_signal_handlers = set_both
