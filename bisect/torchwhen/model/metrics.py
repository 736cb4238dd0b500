"""What a search can follow. Each metric carries its own unit, floor and words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torchwhen.common.text import duration, size
from torchwhen.model.record import Record

MetricName = Literal["outcome", "output", "time", "memory", "leak", "number"]


class Sample(Record):
    """One process's measurement of a kernel, or of a bare script without `import torch`."""

    seconds: float
    peak_bytes: float | None = None
    leak_bytes: float | None = None
    number: float | None = None  # what --number found in its output

    def value(self, metric: MetricName) -> float | None:
        return METRICS[metric].read(self)


@dataclass(frozen=True)
class Metric:
    follows: Literal["failure", "output", "number"]  # which of the three searches it needs
    title: str = ""
    read: Callable[[Sample], float | None] = lambda _: None
    amount: Callable[[float], str] = size
    up: Literal["slower", "grew"] = "grew"
    down: Literal["faster", "shrank"] = "shrank"
    floor: float = 0.0  # a smaller difference is noise, whatever its ratio
    script_floor: float = 0.0  # the same for a whole script, where that is higher
    lower_is_better: bool = True  # or else only the user knows which side is the good one
    of_every_kernel: bool = False  # a matrix measures and plots it unasked
    repeats_the_script: bool = False  # many times in one process


METRICS: dict[MetricName, Metric] = {
    "outcome": Metric("failure"),
    "output": Metric("output", lower_is_better=False),
    "time": Metric(
        "number",
        "time",
        lambda sample: sample.seconds,
        duration,
        "slower",
        "faster",
        script_floor=0.005,
        of_every_kernel=True,
    ),
    "memory": Metric(
        "number", "peak memory", lambda sample: sample.peak_bytes, floor=16e6, of_every_kernel=True
    ),
    "leak": Metric(
        "number",
        "the leak",
        lambda sample: sample.leak_bytes,
        lambda value: f"{size(value)} a call",
        floor=16e3,
        repeats_the_script=True,
    ),
    "number": Metric(
        "number", "the number", lambda sample: sample.number, "{:.6g}".format, lower_is_better=False
    ),
}
KERNEL_METRICS = [name for name, metric in METRICS.items() if metric.of_every_kernel]
