"""A watcher that measures each call's time or memory, and lists the operators beneath some."""

import atexit
import contextlib
import statistics
from typing import Any, Callable, Dict, List, Tuple

from .. import kernel
from .watcher import Call, Site, Watcher

_MOST_TIMES = 200  # samples of one kind of call
_MOST_SIZES = 6  # fewer, since each is slow to take


class _Cost:
    def __init__(self) -> None:
        self.count = 0
        self.samples: List[float] = []


class Coster(Watcher):
    """`amount` is time, memory or leak. The calls at `profiled` sites are also described."""

    def __init__(self, order: Dict[str, Any], folder: str) -> None:
        super().__init__(order, folder)
        self._timing = order["amount"] == "time"
        self._costs: Dict[Tuple[str, str, Any], _Cost] = {}
        self._shapes: Dict[Tuple[Site, int], Any] = {}
        self._node_started = 0.0
        self._rounds = 0
        self._counting = not order["repeated"]
        self._measure, kernel.measure = kernel.measure, self._measure_rounds  # type: ignore[assignment]
        atexit.register(self._report)

    def _measure_rounds(self, function: Callable[[], Any], *others: Any) -> Any:
        """The sides call a kernel more or less often, and what sets it up is no part of it."""

        def one_round() -> Any:
            self._rounds, self._counting = self._rounds + 1, True
            try:
                return function()
            finally:
                self._counting = False

        return self._measure(one_round, *others)

    def make(self, call: Call) -> Any:
        if not self._counting:
            return call.make()
        site, inputs = call.site, call.inputs()
        try:
            shapes = str([tuple(each.shape) for each in inputs[:4]])
        except RuntimeError:  # nested
            shapes = ""
        if self.torch.is_grad_enabled() and any(each.requires_grad for each in inputs):
            self._shapes[site, call.number] = shapes
        cost = self._costs.setdefault((site.key, "forward", shapes), _Cost())
        cost.count += 1
        if cost.count == 1 and [site.key, shapes] in self.order["profiled"]:
            return self._profiled(call, shapes)
        if len(cost.samples) >= (_MOST_TIMES if self._timing else _MOST_SIZES):
            return call.make()
        started = self._start()
        returned = call.make()
        cost.samples.append(self._since(started))
        return returned

    def _profiled(self, call: Call, shapes: str) -> Any:
        details, operators = self.details(call), []
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(RuntimeError):  # the program may run a profiler of its own
                profile = stack.enter_context(self.torch.autograd.profiler.profile())
            returned = call.make()
        with contextlib.suppress(Exception):
            operators = [event.name for event in profile.function_events]
        self.note("call", shapes=shapes, operators=list(dict.fromkeys(operators)), **details)
        return returned

    def _start(self) -> float:
        return kernel.now() if self._timing else kernel.restart_peak() or 0

    def _since(self, started: float) -> float:
        if self._timing:
            return kernel.now() - started
        field = "VmHWM" if self.order["amount"] == "memory" else "VmRSS"
        return (kernel.resident(field) or 0) - started

    def gradient_enters(self, site: Site, number: int, result: int, gradient: Any) -> None:
        cost = self._backward_cost(site, number)
        if result == 0:
            cost.count += 1
            cost.samples += [0.0] if self._is_sampled(cost) else []
        self._node_started = self._start() if self._is_sampled(cost) else 0.0

    def gradients_leave(self, site: Site, number: int, gradients: List[Tuple[int, Any]]) -> None:
        cost = self._backward_cost(site, number)
        if cost.samples and self._is_sampled(cost):  # a call's nodes run one after another
            cost.samples[-1] += self._since(self._node_started)

    def _backward_cost(self, site: Site, number: int) -> _Cost:
        shapes = self._shapes.get((site, number), "")
        return self._costs.setdefault((site.key, "backward", shapes), _Cost())

    def _is_sampled(self, cost: _Cost) -> bool:
        return cost.count <= (_MOST_TIMES if self._timing else _MOST_SIZES)

    def _report(self) -> None:
        costs = []
        for (key, phase, shapes), cost in self._costs.items():
            if cost.samples:
                # Other work only ever adds time, so the lower samples are the steadier ones.
                lower = sorted(cost.samples)[len(cost.samples) // 4]
                each = lower if self._timing else statistics.median(cost.samples)
                times = 1 if self.order["amount"] == "memory" else cost.count / (self._rounds or 1)
                costs.append([key, phase, shapes, each * times])
        if not self.stopped:
            self.note("costs", costs=costs)
