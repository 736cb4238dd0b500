"""Interleaved runs of releases, kept as pairs, within a budget."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from torchwhen.search.statistics import Estimate, estimate, spread

Round = Callable[[Sequence[int]], Sequence[float | None]]
"""Runs the listed releases in order, back to back, each in a fresh process.

A value is seconds or bytes. None means that the release cannot be measured, now or later.
"""

_TINY = 1e-12  # stands in for a floor of zero, which has no logarithm


@dataclass
class Pairs:
    """Runs of an older and a newer release. The two runs of a pair come from one round."""

    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)
    log_ratios: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.log_ratios)


class Sampler:
    """Spends the budget, and remembers every pair, the noise, and which releases cannot run."""

    def __init__(self, measure: Round, budget: int, threshold: float, floor: float) -> None:
        self._measure = measure
        self._threshold = threshold
        self._floor = max(floor, _TINY)
        self._deviations: list[float] = []
        self._spread = spread([])
        self._backwards = False
        self.runs_left = budget
        self.measured: set[int] = set()
        self.unmeasurable: set[int] = set()
        self.explored: defaultdict[tuple[int, int], Pairs] = defaultdict(Pairs)

    @property
    def noise(self) -> float:
        """The relative noise of one run; a pair has two runs' worth."""
        return self._spread / math.sqrt(2) if self._deviations else 0.0

    def measurable(self, first: int, last: int) -> list[int]:
        return [i for i in range(first, last + 1) if i not in self.unmeasurable]

    def log_ratio(self, before: float, after: float) -> float:
        return math.log(max(after, self._floor) / max(before, self._floor))

    def least_change(self, before: float, after: float) -> float:
        """The smallest log ratio that passes both the threshold and the floor at this level."""
        lower = min(before, after)
        return max(math.log1p(self._threshold), self.log_ratio(lower, lower + self._floor))

    def threshold(self, pairs: Pairs) -> float:
        if not pairs:
            return math.log1p(self._threshold)
        return self.least_change(median(pairs.before), median(pairs.after))

    def estimate(self, pairs: Pairs) -> Estimate:
        from_others = len(self._deviations) - max(0, len(pairs) - 1)
        return estimate(pairs.log_ratios, self._spread, from_others)

    def explore(self, releases: Sequence[int]) -> bool:
        """Run each release once and pair up neighbours. False if the budget does not allow it."""
        if len(releases) > self.runs_left:
            return False
        # Successive rounds go in opposite directions, so the effect of running first cancels.
        order = releases[::-1] if self._backwards else releases
        self._backwards = not self._backwards
        values = dict(zip(order, self._run(order), strict=True))
        ran = [(i, value) for i in releases if (value := values[i]) is not None]
        couples = list(pairwise(ran))
        if len(ran) == 3:  # the ends of a split are still only one run apart
            couples.append((ran[0], ran[2]))
        for (older, before), (newer, after) in couples:
            self._add(self.explored[older, newer], before, after)
        self._spread = spread(self._deviations)
        return True

    def fill(self, pairs: Pairs, older: int, newer: int, wanted: int) -> None:
        """Add ABBA rounds to `pairs` alone, until there are `wanted` or no more can be run."""
        while len(pairs) < wanted and self.runs_left >= 4:
            if not self.unmeasurable.isdisjoint((older, newer)):
                return
            a, b, c, d = self._run([older, newer, newer, older])
            for before, after in (a, b), (d, c):
                if before is not None and after is not None:
                    self._add(pairs, before, after)
            self._spread = spread(self._deviations)

    def learn_noise(self, ratios: Sequence[float]) -> None:
        """Most neighbours do not differ, so their log ratios show the noise with no repeats."""
        if len(ratios) >= 12:
            self._deviations += ratios
            self._spread = spread(self._deviations)

    def _run(self, order: Sequence[int]) -> Sequence[float | None]:
        self.runs_left -= len(order)
        values = self._measure(order)
        for release, value in zip(order, values, strict=True):
            (self.unmeasurable if value is None else self.measured).add(release)
        return values

    def _add(self, pairs: Pairs, before: float, after: float) -> None:
        ratio = self.log_ratio(before, after)
        if pairs:
            # Successive samples differ by noise alone, whatever the true ratio is.
            self._deviations.append((ratio - pairs.log_ratios[-1]) / math.sqrt(2))
        pairs.before.append(before)
        pairs.after.append(after)
        pairs.log_ratios.append(ratio)
