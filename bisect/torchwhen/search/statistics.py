"""Robust estimates from a handful of paired measurements.

A sample here is the log of the ratio of two runs made back to back. The machine's speed cancels
in it, noise that grows with the value becomes constant, and a slow run is as likely to fall on
either side, so that one-sided outliers become symmetric ones and bias nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, median

lazy from scipy.special import stdtrit

# Memory samples are often identical. That shows the noise to be small, not absent.
LEAST_SPREAD = 0.005
# The most degrees of freedom that a comparison borrows from the others. Releases differ in how
# noisy they are, so a comparison's own samples must soon outweigh the pool.
MOST_BORROWED = 8
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Estimate:
    """A log ratio, with its standard error and that error's degrees of freedom."""

    value: float
    error: float
    freedom: int

    @property
    def size(self) -> float:
        return abs(self.value)

    def margin(self, risk: float) -> float:
        """How far the truth may lie to one side of the value, but for a chance of `risk`."""
        return _student(self.freedom, risk) * self.error if self.freedom else math.inf

    def at_least(self, risk: float) -> float:
        return self.size - self.margin(risk)

    def at_most(self, risk: float) -> float:
        return self.size + self.margin(risk)


def spread(deviations: Sequence[float]) -> float:
    """The standard deviation of values that centre on zero, outliers aside.

    The median deviation alone wastes most of a small sample, so it only decides what is left out.
    """
    if not deviations:
        return LEAST_SPREAD
    limit = 3 * _MAD_TO_DEVIATION * median(map(abs, deviations))
    return max(LEAST_SPREAD, math.sqrt(fmean([d * d for d in deviations if abs(d) <= limit])))


def estimate(samples: Sequence[float], pooled: float, pooled_freedom: int) -> Estimate:
    """The centre of `samples`, given the spread that other comparisons have shown.

    The centre is Huber's: samples far from it are pulled in to 1.5 deviations. That loses 4% of
    the mean's efficiency on clean data, where the median loses 36%, and caps an outlier's pull.
    """
    count = len(samples)
    borrowed = max(0, min(pooled_freedom, MOST_BORROWED))
    freedom = count - 1 + borrowed
    if count == 0 or freedom == 0:
        return Estimate(samples[0] if samples else 0.0, math.inf, 0)

    centre = median(samples)
    reach = 1.5 * max(pooled, _MAD_TO_DEVIATION * median(abs(s - centre) for s in samples))
    for _ in range(3):
        pulled_in = [min(max(s, centre - reach), centre + reach) for s in samples]
        centre = fmean(pulled_in)

    # Pulling samples in shrinks their scatter; dividing by the share left alone undoes that.
    left_alone = max(0.5, fmean([s == p for s, p in zip(samples, pulled_in, strict=True)]))
    squares = sum((p - centre) ** 2 for p in pulled_in) / left_alone**2
    # Borrowing is what lets one or two samples steer a search. It may widen a comparison's own
    # scatter but never narrow it.
    variance = max(
        (squares + borrowed * pooled**2) / freedom, squares / max(1, count - 1), LEAST_SPREAD**2
    )
    return Estimate(centre, math.sqrt(variance / count), freedom)


def total(parts: Sequence[Estimate]) -> Estimate:
    """The sum of consecutive log ratios, taken as independent."""
    return Estimate(
        sum(part.value for part in parts),
        math.hypot(*(part.error for part in parts)),
        min(part.freedom for part in parts),
    )


def difference(first: Estimate, second: Estimate) -> Estimate:
    return total([first, replace(second, value=-second.value)])


def imbalance(left: Estimate, right: Estimate) -> Estimate:
    """The difference between the two halves of a range.

    The halves share their middle run, which correlates them by -1/2: hence the factor of 3/2.
    """
    independent = difference(left, right)
    return replace(independent, error=independent.error * math.sqrt(1.5))


@cache
def _student(freedom: int, risk: float) -> float:
    return -float(stdtrit(freedom, risk))
