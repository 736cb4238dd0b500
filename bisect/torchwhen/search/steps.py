"""A sequential search for steps in time or memory, over releases numbered from zero.

The search has two halves that share no samples. Exploring decides where to look: it takes risks,
because a wrong turn only costs runs. Confirming measures a chosen range afresh and alone makes
claims, so a reported ratio is not inflated by the luck that drew attention to it.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from types import MappingProxyType
from typing import Literal

from torchwhen.search.sampling import Pairs, Round, Sampler
from torchwhen.search.statistics import Estimate, imbalance, total

__all__ = ["Round", "Step", "Steps", "find_steps"]

Range = tuple[int, int]

# One-sided risks at each look, from the cheapest mistake to the dearest.
_SKIP_RISK = 0.10  # passing over one gap among many; the range around it is checked as well
_TURN_RISK = 0.025  # following noise, or the wrong half; the search then backs up
_DISMISS_RISK = 0.002  # saying "no change"
_CLAIM_RISK = 0.05  # naming a change that is just at the threshold, over all the looks at it

# No amount of data tells 9.9% from 10.1%. A range is dismissed once it looks smaller than the
# threshold and is surely smaller than this many thresholds.
_TOLERANCE = 2.0
_FEWEST_PAIRS = 4


@dataclass(frozen=True)
class Step:
    """A change between two releases that are neighbours among the measurable ones, or a drift.

    `ratio` is after/before, and `low` to `high` its 95% interval, with both sides raised to the
    floor. The values are medians as measured. `untested` are the unmeasurable releases between.
    """

    kind: Literal["up", "down", "drift"]
    before: int
    after: int
    untested: tuple[int, ...]
    ratio: float
    low: float
    high: float
    before_value: float
    after_value: float


@dataclass(frozen=True)
class Steps:
    """What changed, and the ranges that could not be settled. With neither, nothing changed.

    `noise` is the relative run-to-run noise, or zero if nothing ran twice.
    """

    steps: tuple[Step, ...]
    unsure: tuple[Range, ...]
    noise: float


def find_steps(
    count: int,
    measure: Round,
    *,
    threshold: float = 0.10,
    floor: float = 0.0,
    survey: bool,
    budget: int = 400,
    known: Mapping[int, float | None] = MappingProxyType({}),
) -> Steps:
    """Find where `measure` moves by `threshold` (relative) and `floor` (absolute) or more.

    A survey runs every release; otherwise the search bisects the difference between the ends.
    `known` values, if there are any, replace both: only the gaps that they suggest are examined.
    No more than `budget` runs are made.
    """
    if threshold <= 0:
        raise ValueError(f"the threshold must be above zero, not {threshold}")
    sampler = Sampler(measure, budget, threshold, floor)
    # One stubborn comparison may take a third of the budget.
    search = _Search(sampler, most_pairs=max(2 * _FEWEST_PAIRS, budget // 6))
    if known:
        search.follow_hints(known)
    elif count > 1 and survey:
        search.survey(count - 1)
    elif count > 1:
        search.between_ends(count - 1)
    steps = sorted(search.steps, key=lambda step: step.before)
    return Steps(tuple(steps), _merged(search.unsure), sampler.noise)


class _Search:
    def __init__(self, sampler: Sampler, most_pairs: int) -> None:
        self.sampler = sampler
        self.most_pairs = most_pairs
        self.steps: list[Step] = []
        self.unsure: list[Range] = []
        self.judged: set[Range] = set()

    def between_ends(self, last: int) -> None:
        """Move each end inwards to a release that runs, then explain their difference."""
        while len(releases := self.sampler.measurable(0, last)) > 1:
            ends = releases[0], releases[-1]
            untried = [end for end in ends if end not in self.sampler.measured]
            if not untried:
                self._explain(ends, _DISMISS_RISK)
                return
            if not self.sampler.explore(untried):
                break
        self.unsure.append((0, last))

    def survey(self, last: int) -> None:
        """Run every release, then again and again those beside a gap that is still in doubt."""
        affordable = self.sampler.explore(range(last + 1))
        releases = self.sampler.measurable(0, last)
        if not affordable or len(releases) < 2:
            self.unsure.append((0, last))
            return
        self.sampler.learn_noise_from_neighbours()
        doubtful = list(pairwise(releases))
        while doubtful := [gap for gap in doubtful if not self._dismissed(gap, _SKIP_RISK)]:
            for gap in sorted(doubtful, key=lambda gap: -self._estimate(gap).size):
                # One slow run looks like two steps, and a second run is cheaper than confirming.
                if len(self.sampler.explored[gap]) > 1 and self._stands_out(gap):
                    self._confirm(gap)
                elif self._exhausted(gap):
                    self.unsure.append(gap)
                else:
                    continue
                doubtful.remove(gap)
            if doubtful and not self.sampler.explore(sorted({i for gap in doubtful for i in gap})):
                self.unsure += doubtful
                break
        # Drift, and any step that was passed over, still separate the ends of their stretch.
        risk = _SKIP_RISK if self.steps else _DISMISS_RISK
        for stretch in self._stretches((releases[0], releases[-1])):
            self._explain(stretch, risk)

    def follow_hints(self, known: Mapping[int, float | None]) -> None:
        """Explain the gaps between known values that look different, the largest first."""
        self.sampler.unmeasurable.update(i for i, value in known.items() if value is None)
        values = sorted((i, value) for i, value in known.items() if value is not None)
        sizes = {
            (older, newer): size
            for (older, before), (newer, after) in pairwise(values)
            if (size := abs(self.sampler.log_ratio(before, after)))
            >= self.sampler.least_change(before, after)
        }
        for gap in sorted(sizes, key=lambda gap: -sizes[gap]):
            self._explain(gap, _TURN_RISK)

    def _explain(self, span: Range, risk: float) -> None:
        """Put the difference between two releases down to steps, and what is left to drift."""
        if self._middle(span) is None and not self.sampler.explored[span]:
            self._confirm(span)
        elif self._worth_searching(span, risk):
            self._bisect(span)
            for stretch in self._stretches(span):
                if stretch == span or self._adds_up(stretch):
                    self._confirm(stretch)

    def _worth_searching(self, span: Range, risk: float) -> bool:
        """Compare the ends until they look different or alike, touching no other release."""
        while not self._stands_out(span):
            if self._dismissed(span, risk):
                return False
            if self._exhausted(span) or not self.sampler.explore(span):
                self.unsure.append(span)
                return False
        return True

    def _bisect(self, span: Range) -> None:
        """Follow the larger half of a difference, and then the other if there is reason to."""
        while (middle := self._middle(span)) is not None:
            halves = (span[0], middle), (middle, span[1])
            if self._dismissed(span, _TURN_RISK):
                return
            if self._ready_to_choose(*halves):
                break
            if self._exhausted(span, *halves) or not self.sampler.explore(
                [span[0], middle, span[1]]
            ):
                self.unsure.append(span)
                return
        else:
            self._confirm(span)
            return

        larger, smaller = sorted(halves, key=lambda half: -self._estimate(half).size)
        found = len(self.steps)
        self._bisect(larger)
        if len(self.steps) == found or self._stands_out(smaller):
            self._search_other_half(smaller)

    def _search_other_half(self, half: Range) -> None:
        # A single sample may be an outlier: repeat it before paying for another release.
        if len(self.sampler.explored[half]) == 1 and not self._exhausted(half):
            self.sampler.explore(half)
        if self._worth_searching(half, _TURN_RISK):
            self._bisect(half)

    def _ready_to_choose(self, left: Range, right: Range) -> bool:
        """One half is clearly the larger, or more runs would not change what happens next."""
        if imbalance(self._estimate(left), self._estimate(right)).at_least(_TURN_RISK) > 0:
            return True
        return all(self._stands_out(h) or self._dismissed(h, _TURN_RISK) for h in (left, right))

    def _confirm(self, span: Range) -> None:
        """Measure a range afresh until it is a change, is none, or has had its share of runs."""
        if span in self.judged:
            return
        self.judged.add(span)
        # Every look is a chance to be fooled, so looks are spaced geometrically and share the
        # risk equally (Bonferroni). Each candidate that came to nothing raises the bar further.
        looks = _looks(self.most_pairs)
        risk = _CLAIM_RISK / len(looks) / (len(self.judged) - len(self.steps))
        pairs = Pairs()
        for wanted in looks:
            while len(pairs) < wanted and self.sampler.runs_left >= 2 * _FEWEST_PAIRS - 2 * min(
                len(pairs), _FEWEST_PAIRS
            ):
                if not self.sampler.extend(pairs, *span):
                    break
            if len(pairs) < _FEWEST_PAIRS:
                break
            change, threshold = self.sampler.estimate(pairs), self.sampler.threshold(pairs)
            if _negligible(change, threshold, _DISMISS_RISK):
                return
            # Releases differ by a few percent for real, so stopping early takes a change that is
            # surely past the threshold. At the last look, surely past half of it will do.
            final = len(pairs) < wanted or wanted == looks[-1]
            bar = threshold / 2 if final else threshold
            if (
                change.size >= threshold
                and change.at_least(risk) > bar
                and _most_agree(pairs, change, threshold)
            ):
                self.steps.append(self._step(span, pairs, change))
                return
        self.unsure.append(span)

    def _step(self, span: Range, pairs: Pairs, change: Estimate) -> Step:
        between = range(span[0] + 1, span[1])
        untested = tuple(i for i in between if i in self.sampler.unmeasurable)
        margin = change.margin(0.025)
        return Step(
            "drift" if len(untested) < len(between) else "up" if change.value > 0 else "down",
            *span,
            untested,
            ratio=math.exp(change.value),
            low=math.exp(change.value - margin),
            high=math.exp(change.value + margin),
            before_value=median(pairs.before),
            after_value=median(pairs.after),
        )

    def _stretches(self, span: Range) -> list[Range]:
        """The parts of a range that lie outside every step and every unsure range."""
        taken = _merged([*self.unsure, *((step.before, step.after) for step in self.steps)])
        inside = [
            i for start, end in taken if start < span[1] and end > span[0] for i in (start, end)
        ]
        edges = [span[0], *inside, span[1]]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def _adds_up(self, span: Range) -> bool:
        """Whether the pieces that bisecting cut a range into sum to a change."""
        parts, start = [], span[0]
        explored = [gap for gap, pairs in self.sampler.explored.items() if pairs]
        while start < span[1]:
            onward = [gap for gap in explored if gap[0] == start and gap[1] <= span[1]]
            if not onward:
                return False
            parts.append(max(onward))
            start = parts[-1][1]
        change = total([self._estimate(part) for part in parts])
        threshold = self.sampler.threshold(self.sampler.explored[parts[0]])
        return change.at_least(_TURN_RISK) > threshold / 2 and change.size >= threshold

    def _middle(self, span: Range) -> int | None:
        between = self.sampler.measurable(span[0] + 1, span[1] - 1)
        return between[len(between) // 2] if between else None

    def _estimate(self, span: Range) -> Estimate:
        return self.sampler.estimate(self.sampler.explored[span])

    def _stands_out(self, span: Range) -> bool:
        change, pairs = self._estimate(span), self.sampler.explored[span]
        return change.size >= self.sampler.threshold(pairs) and change.at_least(_TURN_RISK) > 0

    def _dismissed(self, span: Range, risk: float) -> bool:
        threshold = self.sampler.threshold(self.sampler.explored[span])
        return _negligible(self._estimate(span), threshold, risk)

    def _exhausted(self, span: Range, *halves: Range) -> bool:
        """Whether a comparison has had its share of runs, or has lost one of its releases."""
        spent = min(len(self.sampler.explored[part]) for part in (span, *halves))
        return spent >= self.most_pairs or not self.sampler.unmeasurable.isdisjoint(span)


def _negligible(change: Estimate, threshold: float, risk: float) -> bool:
    return change.size < threshold and change.at_most(risk) < _TOLERANCE * threshold


def _most_agree(pairs: Pairs, change: Estimate, threshold: float) -> bool:
    """A count of votes, which holds where Student's t does not: on values with two modes."""
    direction = math.copysign(1, change.value)
    agreeing = sum(ratio * direction > threshold / 2 for ratio in pairs.log_ratios)
    return agreeing - (len(pairs) - agreeing) >= _FEWEST_PAIRS


def _looks(most_pairs: int) -> list[int]:
    """The numbers of pairs at which to look: 4, 6, 8, 12, 18 and so on."""
    looks = [_FEWEST_PAIRS]
    while looks[-1] < most_pairs:
        looks.append(min(most_pairs, looks[-1] + looks[-1] // 4 * 2))
    return looks


def _merged(ranges: Iterable[Range]) -> tuple[Range, ...]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)
