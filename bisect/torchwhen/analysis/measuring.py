"""Steps in time or memory along a row, from interleaved rounds of fresh processes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise

from torchwhen.analysis.row import Row, Search
from torchwhen.common.text import plural
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.metrics import METRICS, MetricName
from torchwhen.model.results import ChangeKind, Finding, Status, Step
from torchwhen.search import steps
from torchwhen.search.history import Answer, Boundary
from torchwhen.search.question import Inconclusive, Question, require_a_runnable_script

DEFAULT_THRESHOLD = 0.10
# A matrix looks only for what stands out in single runs, so that it ends in minutes.
_MATRIX_THRESHOLD = 0.50
_MATRIX_BUDGET = 120
_RIVAL_BUDGET = 40


class Measuring:
    def __init__(self, row: Row, metric: MetricName, *, in_matrix: bool = False) -> None:
        self._row, self._metric = row, metric
        percent = row.threshold
        default = _MATRIX_THRESHOLD if in_matrix else DEFAULT_THRESHOLD
        self._threshold = default if percent is None else percent / 100
        about = METRICS[metric]
        self._floor = max(
            about.floor, 0 if row.job.case.kernel or row.job.number else about.script_floor
        )
        self._signs: set[bool] = set()
        self._rounds: Counter[object] = Counter()

    def search(self, question: Question) -> Answer:
        history, good, bad = self._row.history, question.good, question.bad
        both = good is not None and bad is not None
        first, last = question.span(len(history))
        try:
            if not both:  # a survey needs these anyway, and one build leaves a core idle
                self._row.prepare(range(last, max(first - 1, last - 3), -1))
            question.require_ends_pass(history)
            require_a_runnable_script(history, last)
        except Inconclusive as stop:
            return Answer("inconclusive", str(stop))
        return self._find(first, last, survey=not both)

    def follow_up(self) -> Search:
        """Look into the differences between the cells that a matrix has already measured."""
        attempts = self._row.history.attempts
        known = {n: self._value(seen[0]) for n, seen in enumerate(attempts) if seen}
        answer = self._find(0, len(attempts) - 1, survey=False, budget=_MATRIX_BUDGET, known=known)
        return Search(self._row, answer, self._metric, holds=self.holds)

    def holds(self, boundary: Boundary, side: int, shared: Job) -> bool | None:
        sides = boundary.before, boundary.after
        jobs = [shared if position == side else self._row.job for position in sides]

        def measure(order: Sequence[int]) -> list[float | None]:
            return list(map(self._value, self._round([(jobs[n], sides[n]) for n in order])))

        found = steps.find_steps(
            2,
            measure,
            threshold=self._threshold,
            floor=self._floor,
            survey=False,
            budget=_RIVAL_BUDGET,
        )
        if found.steps and boundary.step:
            return (found.steps[0].ratio > 1) == (boundary.step.ratio > 1)
        return None if found.unsure else False

    def _find(
        self,
        first: int,
        last: int,
        *,
        survey: bool,
        budget: int = 400,
        known: Mapping[int, float | None] | None = None,
    ) -> Answer:
        history = self._row.history

        def measure(order: Sequence[int]) -> list[float | None]:
            attempts = self._round([(self._row.job, first + n) for n in order])
            for n, attempt in zip(order, attempts, strict=True):
                if attempt not in history.attempts[first + n]:  # another metric's round, replayed
                    history.record(first + n, attempt)
            return list(map(self._value, attempts))

        found = steps.find_steps(
            last - first + 1,
            measure,
            threshold=self._threshold,
            floor=self._floor,
            survey=survey,
            budget=budget,
            known=known or {},
        )
        boundaries = tuple(self._boundary(step, first) for step in found.steps)
        names = history.names[first:]
        unsure = ", ".join(f"{names[a]} to {names[b]}" for a, b in found.unsure)
        measured = [n for n in range(first, last + 1) if self._was_measured(n)]
        if len(measured) < 2:
            seen = [attempts[0] for attempts in history.attempts if attempts]
            why = next((f" One gives {a}." for a in seen[::-1] if a.outcome != "pass"), "")
            if not why and self._row.job.number:
                why = " --number matches no number in what they print."
            return Answer("inconclusive", f"Fewer than two releases could be measured.{why}")
        if len(self._signs) > 1:
            return Answer("inconclusive", "The number changes its sign, so it has no ratio.")
        if known:
            advice = f"Not settled in a matrix's {budget} runs: {unsure}. `bisect` takes more."
        else:
            advice = (
                f"Too close to the threshold to tell, with runs varying by {found.noise:.0%}:"
                f" {unsure}. A quieter machine, a longer kernel or a higher --threshold would help."
            )
        if boundaries:
            summary = _moved(self._metric, self._threshold, len(boundaries))
            return Answer("found", summary, boundaries, notes=(advice,) if unsure else ())
        if unsure:
            return Answer("inconclusive", advice)
        start, end = history.names[measured[0]], history.names[measured[-1]]
        summary = _still(self._metric, self._threshold, f"from {start} to {end}")
        if ends := found.across_all:
            summary += (
                f" {names[ends.after]} is at {ends.ratio:.3g}x of {names[ends.before]}"
                f" (95% interval {ends.low:.3g} to {ends.high:.3g})."
            )
        return Answer("no-change", summary)

    def _round(self, runs: list[tuple[Job, int]]) -> list[Attempt]:
        name = tuple((job.needs, position) for job, position in runs)
        self._rounds[name] += 1
        releases = self._row.releases
        return self._row.lab.round([(job, releases[n]) for job, n in runs], self._rounds[name])

    def _value(self, attempt: Attempt) -> float | None:
        """A result that did not verify has no time."""
        passed = attempt.outcome == "pass"
        value = attempt.sample.value(self._metric) if passed and attempt.sample else None
        if value and self._row.job.number:  # a log-likelihood is followed by its size
            self._signs.add(value > 0)
            return abs(value)
        return value

    def _was_measured(self, position: int) -> bool:
        return any(self._value(seen) is not None for seen in self._row.history.attempts[position])

    def _boundary(self, step: steps.Step, first: int) -> Boundary:
        about = METRICS[self._metric]
        kinds: dict[str, ChangeKind] = {"up": about.up, "down": about.down, "drift": "drift"}
        return Boundary(
            kinds[step.kind],
            first + step.before,
            first + step.after,
            tuple(first + n for n in step.untested),
            step=Step(
                **asdict(step), floored=min(step.before_value, step.after_value) < self._floor
            ),
        )


def join_steps(parts: Sequence[tuple[Finding, Sequence[str]]], percent: float | None) -> Finding:
    """One finding from the shards' own, each given with the releases that its shard measured.

    No value is compared across shards. Two that share a release leave no gap between them.
    """
    measured = [(finding, names) for finding, names in parts if names]
    compared = [finding for finding, names in measured if len(names) > 1]
    gaps = [(a[-1], b[0]) for (_, a), (_, b) in pairwise(measured) if a[-1] != b[0]]
    first = (compared or [parts[-1][0]])[0]
    threshold = _MATRIX_THRESHOLD if percent is None else percent / 100
    doubts = [
        *(finding.summary for finding in compared if finding.status == "inconclusive"),
        *(f"{a} and {b} were measured by different shards, so not compared." for a, b in gaps),
    ]
    changes = tuple(change for finding in compared for change in finding.changes)
    status: Status
    remarks = doubts
    if changes:
        status, summary = "found", _moved(first.metric, threshold, len(changes))
    elif doubts:
        status, summary = "inconclusive", doubts.pop(0)
    elif len(compared) > 1:
        span = f"within any shard, from {measured[0][1][0]} to {measured[-1][1][-1]}"
        status, summary = "no-change", _still(first.metric, threshold, span)
        remarks = [finding.summary for finding in compared]  # each has its own ratio
    else:
        status, summary = first.status, first.summary
    notes = tuple(dict.fromkeys([*remarks, *(note for each, _ in parts for note in each.notes)]))
    return first.having(status=status, summary=summary, changes=changes, notes=notes)


def _moved(metric: MetricName, threshold: float, places: int) -> str:
    what = METRICS[metric].title.capitalize()
    return f"{what} moved by {threshold * 100:g}% or more in {plural(places, 'place')}."


def _still(metric: MetricName, threshold: float, span: str) -> str:
    what = METRICS[metric].title
    return f"No change: {what} did not move by {threshold * 100:g}% or more {span}."
