"""Measure a case's kernel() in this process: one sample of its time, peak memory and leak."""

import ctypes
import gc
import sys
import time
from typing import Any, Callable, Dict, List, Optional

_TIMING_SECONDS = 0.15  # calls are repeated until they add up to this
_BATCH_SECONDS = 0.002  # long enough for the clock not to matter
_LEAK_SECONDS = 0.3
_LEAK_WINDOWS = 3


class NotVerified(AssertionError):
    pass


def check(result: Any, verify: Optional[Callable[[Any], Any]]) -> None:
    verdict = verify(result) if verify else None
    if verdict is not None and not verdict:
        raise NotVerified("verify() returned {!r}".format(verdict))


def measure(
    kernel: Callable[[], Any], verify: Optional[Callable[[Any], Any]], leak: bool
) -> Dict[str, Optional[float]]:
    check(kernel(), verify)  # the warm-up: thread pools, lazy imports, pages of the library

    # The second call gives the peak. Python's garbage collector stays on, as in real use.
    gauge = _Memory()
    before = gauge.start()
    started = now()
    result = kernel()
    seconds = now() - started
    peak = gauge.peak()
    check(result, verify)
    del result

    if seconds < _TIMING_SECONDS:
        seconds = _fastest_call(kernel)
    return {
        "seconds": seconds,
        "peak_bytes": None if peak is None else max(0, peak - before),
        "leak_bytes": _leak(kernel, gauge, seconds) if leak and peak is not None else None,
    }


def _fastest_call(kernel: Callable[[], Any]) -> float:
    """Interference only ever adds time, so the fastest batch is the steadiest figure."""
    calls, spent = 1, 0.0
    batches: List[float] = []
    while spent < _TIMING_SECONDS or len(batches) < 3:
        started = now()
        for _ in range(calls):
            kernel()
        elapsed = now() - started
        spent += elapsed
        if elapsed < _BATCH_SECONDS and not batches:
            calls *= 2
        else:
            batches.append(elapsed / calls)
    return min(batches)


def _leak(kernel: Callable[[], Any], gauge: "_Memory", seconds: float) -> float:
    """A cache that fills or a heap that settles grows in one window; a leak grows in all."""
    calls = max(2, min(2000, int(_LEAK_SECONDS / _LEAK_WINDOWS / max(seconds, 1e-9))))
    growth = []
    for _ in range(_LEAK_WINDOWS):
        before = gauge.start()
        for _ in range(calls):
            kernel()
        growth.append((gauge.start() - before) / calls)
    return max(0.0, min(growth))


def _cuda() -> Any:
    """torch.cuda, if the script has used it."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if getattr(cuda, "_initialized", False) else None


def now() -> float:
    if _cuda():
        _cuda().synchronize()
    return time.perf_counter()


class _Memory:
    """Bytes in use: on the GPU if the script uses one, else resident in this process."""

    def __init__(self) -> None:
        self._cuda = _cuda() if hasattr(_cuda(), "reset_max_memory_allocated") else None

    def start(self) -> int:
        """Give back what is free, restart the peak, and return what is still held."""
        gc.collect()
        if self._cuda:
            self._cuda.reset_max_memory_allocated()
            return int(self._cuda.memory_allocated())
        return restart_peak() or 0

    def peak(self) -> Optional[int]:
        if self._cuda:
            return int(self._cuda.max_memory_allocated())
        return None if _cuda() else resident("VmHWM")  # too old to restart the GPU's peak


def restart_peak() -> Optional[int]:
    """Resident bytes, after making them the peak so far. None where Linux's counters are absent."""
    try:
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/clear_refs", "w") as control:
            control.write("5")
    except (OSError, AttributeError):
        pass
    return resident("VmRSS")


def resident(field: str) -> Optional[int]:
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))
    except (OSError, StopIteration):
        return None
