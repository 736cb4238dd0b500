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
from typing import Literal, NamedTuple

from torchwhen.search.sampling import Pairs, Round, Sampler
from torchwhen.search.statistics import Estimate, difference, imbalance, total

__all__ = ["Round", "Step", "Steps", "find_steps"]

Range = tuple[int, int]


class _Care(NamedTuple):
    """When to dismiss a range, given that no amount of data tells 9.9% from 10.1%.

    It must look smaller than the threshold and, but for `risk`, be within `tolerance` thresholds.
    """

    risk: float
    tolerance: float
    slack: float = 0.0  # thresholds by which it may look larger, if noise accounts for that
    fewest_pairs: int = 1  # one slow run can hide a step from a single pair

    def dismisses(self, change: Estimate, threshold: float) -> bool:
        limit = threshold + min(change.error, self.slack * threshold)
        return change.size < limit and change.at_most(self.risk) < self.tolerance * threshold


_GLANCE = _Care(0.15, 2.5, slack=0.35)  # for one gap among many, where nothing else points
_SEARCH = _Care(0.025, 2.0)  # while bisecting, which can back up
_HINT = _Care(0.05, 2.0, fewest_pairs=2)  # for a gap that earlier values point to
_VERDICT = _Care(0.002, 1.8, fewest_pairs=2)  # before saying "no change" or "no single step"

_TURN_RISK = 0.025  # at each look, of following noise or the wrong half
_CLAIM_RISK = 0.05  # over all looks, of being sure of a change that is only just the threshold
_FEWEST_PAIRS = 4
_BLUR = 1.15  # in noises: the finest threshold for one gap in a survey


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

    `noise` is the relative run-to-run noise, or zero if there was too little data to tell.
    """

    steps: tuple[Step, ...]
    unsure: tuple[Range, ...]
    noise: float
    across_all: Step | None = None  # with no step, what "no change" rests on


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
    `known` values, if there are any, replace both: the gaps that they suggest are examined,
    and then the ends of each stretch between those.
    Changes that cancel out between the ends, or between two known values, go unseen.
    No more than `budget` runs are made.
    """
    if threshold <= 0:
        raise ValueError(f"the threshold must be above zero, not {threshold}")
    if outside := sorted(i for i in known if not 0 <= i < count):
        raise ValueError(f"known releases must be from 0 to {count - 1}, not {outside}")
    if count < 2:
        return Steps((), (), 0.0)
    sampler = Sampler(measure, budget, threshold, floor)
    # One stubborn comparison may take a third of the budget.
    search = _Search(sampler, most_pairs=max(2 * _FEWEST_PAIRS, budget // 6))
    if known:
        search.follow_hints(known, count - 1)
    elif survey:
        search.survey(count - 1)
    else:
        search.between_ends(count - 1)
        # Steps in both directions can hide behind a drift, and only a survey would see them.
        if any(step.kind == "drift" for step in search.steps) and sampler.runs_left > 2 * count:
            search = _Search(sampler, search.most_pairs)
            search.survey(count - 1)
    steps = sorted(search.steps, key=lambda step: step.before)
    across_all = None if steps or search.unsure else search.across_all()
    return Steps(tuple(steps), _merged(search.unsure), sampler.noise, across_all)


class _Search:
    def __init__(self, sampler: Sampler, most_pairs: int) -> None:
        self.sampler = sampler
        self.most_pairs = most_pairs
        self.steps: list[Step] = []
        self.unsure: list[Range] = []
        self.splits: list[int] = []
        self.judged: set[tuple[Range, _Care]] = set()
        self.confirmed: dict[Range, Pairs] = {}  # what confirming measured

    def between_ends(self, last: int) -> None:
        """Move each end inwards to a release that runs, then explain their difference."""
        while len(releases := self.sampler.measurable(0, last)) > 1:
            ends = releases[0], releases[-1]
            untried = [end for end in ends if end not in self.sampler.measured]
            if not untried:
                self._explain(ends, _VERDICT)
                return
            if not self.sampler.explore(untried):
                break
        self.unsure.append((0, last))

    def survey(self, last: int) -> None:
        """Run every release, and look into each gap and then each stretch between steps."""
        affordable = self.sampler.explore(range(last + 1))
        releases = self.sampler.measurable(0, last)
        if not affordable or len(releases) < 2:
            self.unsure.append((0, last))
            return
        self._screen(list(pairwise(releases)))
        # Drift, and any step that was passed over, still separate the ends of their stretch.
        care = _GLANCE if self.steps else _VERDICT
        for stretch in self._stretches((releases[0], releases[-1])):
            self._explain(stretch, care)

    def follow_hints(self, known: Mapping[int, float | None], last: int) -> None:
        """Explain the gaps between known values that look different, the largest first."""
        self.sampler.unmeasurable.update(i for i, value in known.items() if value is None)
        values = {i: value for i, value in sorted(known.items()) if value is not None}
        if len(values) < 2:
            self.unsure.append((0, last))

        gaps = list(pairwise(values))
        self.sampler.learn_noise([self.sampler.log_ratio(values[a], values[b]) for a, b in gaps])

        def prominence(gap: Range) -> float:
            before, after = values[gap[0]], values[gap[1]]
            size = abs(self.sampler.log_ratio(before, after))
            return size if size >= self.sampler.least_change(before, after) else 0.0

        while gaps and prominence(gap := max(gaps, key=prominence)):
            gaps.remove(gap)
            self._explain(gap, _HINT)
            if self._stretches(gap) == [gap]:
                # The higher value was a slow run, which also distorts the gap on its other side.
                values.update(dict.fromkeys(gap, min(values[i] for i in gap)))
        # Single runs can hide a step, and small ones add up, so "no change" rests on fresh pairs.
        for stretch in self._stretches((min(values), max(values))) if values else ():
            self._explain(stretch, _HINT)

    def across_all(self) -> Step | None:
        """The ratio between the first and the last release that were measured."""
        if len(measured := self.sampler.measured - self.sampler.unmeasurable) < 2:
            return None
        ends = min(measured), max(measured)
        pairs = self._best_pairs(ends)
        return self._step(ends, pairs, self.sampler.estimate(pairs)) if len(pairs) > 1 else None

    def _screen(self, gaps: list[Range]) -> None:
        """Go on running the releases beside the gaps in doubt, confirming those that are clear."""
        self.sampler.learn_noise([self._estimate(gap).value for gap in gaps])
        # No budget holds every gap to a threshold below the noise. A lasting step that this lets
        # through is caught by the ends of its stretch; a small spike is not.
        blur = _BLUR * self.sampler.noise

        def dismissed(gap: Range) -> bool:
            return _GLANCE.dismisses(self._estimate(gap), max(self._threshold(gap), blur))

        doubtful = [gap for gap in gaps if not dismissed(gap)]
        for gap in doubtful:
            self._forget_lone_sample(gap)
        while doubtful and self.sampler.explore(sorted({i for gap in doubtful for i in gap})):
            for gap in sorted(doubtful, key=lambda gap: -self._estimate(gap).size):
                # Among so many gaps, being clear of zero is not enough to earn a confirmation.
                if self._stands_out(gap, share=0.75) or self._exhausted(gap):
                    self._confirm(gap, _GLANCE)
                elif not dismissed(gap):
                    continue
                doubtful.remove(gap)
        self.unsure += doubtful

    def _explain(self, span: Range, care: _Care) -> None:
        """Put the difference between two releases down to steps, and what is left to drift."""
        if self._middle(span) is None and not self.sampler.explored[span]:
            self._confirm(span)
            return
        if not self._worth_searching(span, care):
            return
        self._bisect(span, _SEARCH)
        if self._stretches(span) == [span]:
            # What looks like drift may be a step that was dismissed by bad luck.
            self._bisect(span, _VERDICT)
        if self._stretches(span) == [span]:
            self._confirm(span)
        elif self._left_over(span):
            for stretch in self._stretches(span):
                self._explain(stretch, _SEARCH)

    def _worth_searching(self, span: Range, care: _Care) -> bool:
        """Compare the ends until they look different or alike, touching no other release."""
        while len(self.sampler.explored[span]) < 2 or not self._stands_out(span, share=0.5):
            if self._dismissed(span, care):
                return False
            if self._exhausted(span) or not self.sampler.explore(span):
                self.unsure.append(span)
                return False
        return True

    def _bisect(self, span: Range, care: _Care) -> None:
        """Follow the larger half of a difference, and then the other if there is reason to."""
        while (middle := self._middle(span)) is not None:
            halves = (span[0], middle), (middle, span[1])
            if self._dismissed(span, care):
                return
            if self._ready_to_choose(span, *halves):
                break
            self.splits.append(middle)
            split = span[0], middle, span[1]
            if self._exhausted(span, *halves) or not self.sampler.explore(split):
                self.unsure.append(span)
                return
        else:
            # The wider ranges differed too, so this is no lucky pair among many.
            self._confirm(span, share=0.6)
            return

        whole = self._estimate(span).value
        larger, smaller = sorted(halves, key=lambda half: -self._estimate(half).value * whole)
        found = len(self.steps)
        self._bisect(larger, care)
        explained = len(self.steps) > found
        if not explained or self._stands_out(smaller, share=0.5):
            self._forget_lone_sample(smaller)
            if self._worth_searching(smaller, _GLANCE if explained else care):
                self._bisect(smaller, care)

    def _forget_lone_sample(self, span: Range) -> None:
        """One slow run looks like a step, and it is cheaper to start again than to outvote it."""
        if len(self.sampler.explored[span]) == 1 and self._stands_out(span):
            del self.sampler.explored[span]

    def _ready_to_choose(self, span: Range, left: Range, right: Range) -> bool:
        """One half is clearly the larger, or more runs would not change what happens next."""
        # It takes three samples to outvote a slow run. Where the step dwarfs the noise, a wrong
        # turn shows at once and costs less than that.
        dwarfs_noise = self._estimate(span).size > 8 * self.sampler.noise
        if not dwarfs_noise and min(len(self.sampler.explored[h]) for h in (left, right)) < 3:
            return False
        if imbalance(self._estimate(left), self._estimate(right)).at_least(_TURN_RISK / 2) > 0:
            return True
        return all(self._stands_out(h) or self._dismissed(h, _VERDICT) for h in (left, right))

    def _confirm(self, span: Range, care: _Care = _VERDICT, share: float = 1.0) -> None:
        """Measure a range afresh until it is a change, is none, or has had its share of runs."""
        if (span, care) in self.judged:
            return
        self.judged.add((span, care))
        # Every look is a chance to be fooled, so looks are spaced geometrically and share the
        # risk equally (Bonferroni). Each candidate that came to nothing raises the bar further.
        looks = _looks(self.most_pairs)
        risk = _CLAIM_RISK / len(looks) / (len(self.judged) - len(self.steps))
        pairs = Pairs()
        for wanted in looks if self.sampler.runs_left >= 2 * _FEWEST_PAIRS else ():
            self.sampler.fill(pairs, *span, wanted)
            if len(pairs) < _FEWEST_PAIRS:
                break
            change, threshold = self.sampler.estimate(pairs), self.sampler.threshold(pairs)
            self.confirmed[span] = pairs
            if care.dismisses(change, threshold):
                return
            # Releases differ by a few percent for real, so stopping early takes a change that is
            # surely past the threshold. At the last look, surely past most of it will do.
            bar = threshold * (min(share, 0.75) if len(pairs) >= self.most_pairs else share)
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
        taken = _merged(self._taken())
        inside = [
            i for start, end in taken if start < span[1] and end > span[0] for i in (start, end)
        ]
        edges = [span[0], *inside, span[1]]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def _taken(self) -> set[Range]:
        return {*self.unsure, *((step.before, step.after) for step in self.steps)}

    def _left_over(self, span: Range) -> bool:
        """Whether the ends differ by more than what was found between them."""
        inside = sorted(part for part in self._taken() if span[0] <= part[0] < span[1])
        found = [self.sampler.estimate(self._best_pairs(part)) for part in inside]
        rest = difference(self._estimate(span), total(found))
        return rest.size - rest.error >= self._threshold(span)

    def _middle(self, span: Range) -> int | None:
        """Where to split a range: where it was split before, if it was, to reuse those runs."""
        between = self.sampler.measurable(span[0] + 1, span[1] - 1)
        if not between:
            return None
        return next((i for i in self.splits if i in between), between[len(between) // 2])

    def _best_pairs(self, span: Range) -> Pairs:
        return self.confirmed.get(span) or self.sampler.explored[span]

    def _estimate(self, span: Range) -> Estimate:
        return self.sampler.estimate(self.sampler.explored[span])

    def _threshold(self, span: Range) -> float:
        return self.sampler.threshold(self.sampler.explored[span])

    def _stands_out(self, span: Range, share: float = 0.0) -> bool:
        """Whether a range looks past the threshold, and is probably past `share` of it."""
        change, threshold = self._estimate(span), self._threshold(span)
        return change.size >= threshold and change.at_least(_TURN_RISK) > share * threshold

    def _dismissed(self, span: Range, care: _Care) -> bool:
        enough = len(self.sampler.explored[span]) >= care.fewest_pairs
        return enough and care.dismisses(self._estimate(span), self._threshold(span))

    def _exhausted(self, span: Range, *halves: Range) -> bool:
        """Whether a comparison has had its share of runs, or has lost one of its releases."""
        spent = min(len(self.sampler.explored[part]) for part in (span, *halves))
        return spent >= self.most_pairs or not self.sampler.unmeasurable.isdisjoint(span)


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
