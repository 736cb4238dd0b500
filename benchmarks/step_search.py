"""How often step searches get a simulated history right, and how many runs they take.

    python benchmarks/step_search.py [--histories N] [--seed N]

The first table compares searches on 53 releases with both ends given. A history is flat, or has one
1.25x step at a random place. Runs have 10% noise, one in twenty is 1.3 to 3 times slower, and the
machine's speed wanders and now and then jumps. Real releases also differ a little for good, so some
rows give each a lasting offset: at 5% either way, the step is anything from 1.13x to 1.38x.

The second table is torchwhen alone, on the same machine, with offsets of 3% and shapes like those
of real kernels.
"""

import argparse
import math
import operator
import random
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from statistics import fmean, median, quantiles
from typing import Literal, NamedTuple

from torchwhen.search.steps import Step, Steps, find_steps

RELEASES = 53
BUDGET = 400

Shape = Callable[[random.Random], Mapping[int, float]]
"""The releases that start a new level, each with the factor by which it moves."""


def flat(_: random.Random) -> Mapping[int, float]:
    return {}


def one_step(factor: float) -> Shape:
    return lambda rng: {rng.randrange(1, RELEASES): factor}


def three_steps(_: random.Random) -> Mapping[int, float]:
    return {2: 5.8 / 79, 16: 32 / 5.2, 22: 4.7 / 32}  # as in perf_byte_to_float_copy


def plateau(factor: float, length: int) -> Shape:
    return lambda rng: {(i := rng.randrange(1, RELEASES - length)): factor, i + length: 1 / factor}


class Machine:
    """Measures one history. The same seed gives the same history and the same noise."""

    def __init__(self, seed: str, shape: Shape, offset: float, noise: float = 0.10) -> None:
        self.random = random.Random(seed)
        factors = shape(self.random)
        self.steps = [(i - 1, i) for i in sorted(factors)]
        levels = accumulate((factors.get(i, 1.0) for i in range(RELEASES)), operator.mul)
        self.levels: list[float] = [v * (1 + self.random.uniform(-offset, offset)) for v in levels]
        self.noise = noise
        self.wander = 0.0
        self.busy = False
        self.ran: list[int] = []

    def __call__(self, releases: Sequence[int]) -> list[float]:
        return [self._run(release) for release in releases]

    def _run(self, release: int) -> float:
        self.ran.append(release)
        self.wander += self.random.gauss(0, self.noise / 10)
        self.busy ^= self.random.random() < 0.005
        outlier = self.random.uniform(1.3, 3) if self.random.random() < 0.05 else 1
        noise = math.exp(self.wander + self.random.gauss(0, self.noise))
        return self.levels[release] * noise * outlier * (1.3 if self.busy else 1)


class Answer(NamedTuple):
    named: Sequence[tuple[int, int]]
    unsure: bool = False
    steps: Sequence[Step] = ()


def sequential(machine: Machine) -> Answer:
    found = find_steps(RELEASES, machine, survey=False, budget=BUDGET)
    return Answer([(s.before, s.after) for s in found.steps], bool(found.unsure), found.steps)


def larger_half(machine: Machine, repeats: int, least: float | None = None) -> Answer:
    """Measure each release once, as a median, and keep the half that slows down more.

    That is how asv's `find` works, and it always names a release. With `least`, the ends must
    first differ by that much.
    """

    @cache
    def value(release: int) -> float:
        return median(machine([release] * repeats))

    low, high = 0, RELEASES - 1
    if least is not None and value(high) < value(low) * (1 + least):
        return Answer([])
    while high - low > 1:
        middle = (low + high) // 2
        first, second = (b - a for a, b in pairwise(map(value, (low, middle, high))))
        low, high = (low, middle) if first >= second else (middle, high)
    return Answer([(low, high)])


SEARCHES: list[tuple[str, Callable[[Machine], Answer], float]] = [
    ("torchwhen", sequential, 0),
    ("Like asv's `find`, 25 runs a release", partial(larger_half, repeats=25), 0),
    ("Like asv's `find`, 50 runs a release", partial(larger_half, repeats=50), 0),
    ("25 runs a release, if the ends differ 7%", partial(larger_half, repeats=25, least=0.07), 0),
    ("torchwhen, offsets of 3%", sequential, 0.03),
    ("torchwhen, offsets of 5%", sequential, 0.05),
]


def compare_searches(seeds: Sequence[str]) -> None:
    print(
        "| Search | Flat: false claim | Flat: unsure | Step: placed exactly "
        "| Step: interval holds the ratio | Median runs, flat / step | Most runs |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, search, offset in SEARCHES:
        level, stepped = (
            [(m := Machine(f"{seed} {kind}", shape, offset), search(m)) for seed in seeds]
            for kind, shape in (("flat", flat), ("step", one_step(1.25)))
        )
        covered = [
            step.low <= machine.levels[step.after] / machine.levels[step.before] <= step.high
            for machine, answer in stepped
            for step in answer.steps
        ]
        runs = [[len(machine.ran) for machine, _ in results] for results in (level, stepped)]
        row(
            name,
            f"{fmean(bool(answer.named) for _, answer in level):.2%}",
            f"{fmean(answer.unsure for _, answer in level):.2%}",
            f"{fmean(answer.named == machine.steps for machine, answer in stepped):.2%}",
            f"{fmean(covered):.1%}" if covered else "",
            " / ".join(f"{median(counts):.0f}" for counts in runs),
            str(max(map(max, runs))),
        )


Mode = Literal["ends", "survey", "hints"]

SHAPES: list[tuple[str, Shape, Mode, float]] = [
    ("3x step", one_step(3), "ends", 0.025),
    ("3x step", one_step(3), "hints", 0.025),
    ("Three large steps", three_steps, "survey", 0.025),
    ("Three large steps", three_steps, "survey", 0.10),
    ("Three large steps", three_steps, "hints", 0.025),
    ("3x spike", plateau(3, 1), "survey", 0.025),
    ("1.25x step", one_step(1.25), "survey", 0.10),
    ("1.25x for six releases", plateau(1.25, 6), "survey", 0.025),
    ("1.25x for six releases", plateau(1.25, 6), "survey", 0.10),
    ("Flat", flat, "ends", 0.15),
    ("Flat", flat, "survey", 0.10),
    ("Flat", flat, "survey", 0.15),
    ("Flat", flat, "hints", 0.10),
    ("Flat", flat, "hints", 0.15),
]


def search_in(mode: Mode, machine: Machine) -> Steps:
    if mode != "hints":
        return find_steps(RELEASES, machine, survey=mode == "survey", budget=BUDGET)
    # Like the default matrix, which has already run 31 releases once.
    hinted = sorted([0, RELEASES - 1, *machine.random.sample(range(1, RELEASES - 1), 29)])
    known = dict(zip(hinted, machine(hinted), strict=True))
    machine.ran.clear()
    return find_steps(RELEASES, machine, threshold=0.5, survey=False, budget=30, known=known)


def judge(machine: Machine, found: Steps) -> tuple[bool, ...]:
    """Whether the answer is exact, places a step, is false, is unsure, and overlooks a step."""
    named, true = {(step.before, step.after) for step in found.steps}, set(machine.steps)
    overlooked = any(
        not any(start <= before and after <= end for start, end in found.unsure)
        for before, after in true - named
    )
    exact = named == true and not found.unsure
    return exact, bool(named & true), bool(named - true), bool(found.unsure), overlooked


def compare_shapes(seeds: Sequence[str]) -> None:
    print(
        "| History | Given | Noise | Exact and sure | Places a step | False claim | Unsure "
        "| Overlooks a step | Runs, median / 9 in 10 |"
    )
    print("|---|---|---:|---:|---:|---:|---:|---:|---:|")
    for name, shape, mode, noise in SHAPES:
        machines = [Machine(f"{seed} {name}", shape, 0.03, noise) for seed in seeds]
        marks = [judge(machine, search_in(mode, machine)) for machine in machines]
        runs = [len(machine.ran) for machine in machines]
        shares = (f"{fmean(column):.1%}" for column in zip(*marks, strict=True))
        cost = f"{median(runs):.0f} / {quantiles(runs, n=10)[-1]:.0f}"
        row(name, mode, f"{noise:.1%}", *shares, cost)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare step searches on simulated histories.")
    parser.add_argument("--histories", type=int, default=2000, help="of each kind")
    parser.add_argument("--seed", type=int, default=53, help="the search was not tuned on this one")
    options = parser.parse_args()
    if options.histories < 2:
        parser.error("--histories must be at least 2")
    seeds = [f"{options.seed} {n}" for n in range(options.histories)]
    compare_searches(seeds)
    print()
    compare_shapes(seeds)


if __name__ == "__main__":
    main()
