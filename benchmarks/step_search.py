"""How often three searches get a simulated history right, on a noisy machine.

    python benchmarks/step_search.py [--histories N] [--seed N]

Each history has 53 releases and both ends are given. It is flat, or has one 1.25x step at a random
place. Each release also has a lasting offset of up to 5% either way. Runs have 10% noise, one in
twenty is 1.3 to 3 times slower, and the machine's speed wanders and now and then jumps.
"""

import argparse
import math
import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from torchwhen.search.steps import Step, find_steps

RELEASES = 53
STEP = 1.25
BUDGET = 400


class Machine:
    """Measures one history. The same seed gives the same history and the same noise."""

    def __init__(self, seed: str, step: float, offset: float) -> None:
        self.random = random.Random(seed)
        self.first_slow = self.random.randrange(1, RELEASES)
        self.levels = [
            (step if i >= self.first_slow else 1) * (1 + self.random.uniform(-offset, offset))
            for i in range(RELEASES)
        ]
        self.wander = 0.0
        self.busy = False
        self.ran: list[int] = []

    def __call__(self, releases: Sequence[int]) -> list[float]:
        return [self._run(release) for release in releases]

    def _run(self, release: int) -> float:
        self.ran.append(release)
        self.wander += self.random.gauss(0, 0.01)
        self.busy ^= self.random.random() < 0.005
        outlier = self.random.uniform(1.3, 3) if self.random.random() < 0.05 else 1
        noise = math.exp(self.wander + self.random.gauss(0, 0.10))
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


SEARCHES: dict[str, Callable[[Machine], Answer]] = {
    "torchwhen": sequential,
    "Like asv's `find`, 25 runs a release": partial(larger_half, repeats=25),
    "Like asv's `find`, 50 runs a release": partial(larger_half, repeats=50),
    "25 runs a release, if the ends differ by 7%": partial(larger_half, repeats=25, least=0.07),
}


def cost(machines: Sequence[Machine]) -> str:
    runs = median(len(machine.ran) for machine in machines)
    return f"{runs:.0f} / {median(len(set(machine.ran)) for machine in machines):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare step searches on simulated histories.")
    parser.add_argument("--histories", type=int, default=2000, help="of each kind")
    parser.add_argument("--seed", type=int, default=2, help="the search was tuned on seed 1")
    parser.add_argument("--offset", type=float, default=0.05, help="a release's largest offset")
    options = parser.parse_args()

    def histories(step: float) -> list[Machine]:
        seeds = (f"{options.seed} {step} {n}" for n in range(options.histories))
        return [Machine(seed, step, options.offset) for seed in seeds]

    print(
        "| Search | Flat: false claim | Flat: unsure | Step: placed exactly "
        "| Flat: median runs / releases | Step: median runs / releases |"
    )
    print("|---|---:|---:|---:|---:|---:|")
    covered = []
    most_runs = 0
    for name, search in SEARCHES.items():
        flat, stepped = histories(1), histories(STEP)
        answers = [search(machine) for machine in flat]
        exact = []
        for machine in stepped:
            answer = search(machine)
            exact.append(answer.named == [(machine.first_slow - 1, machine.first_slow)])
            covered += [
                step.low <= machine.levels[step.after] / machine.levels[step.before] <= step.high
                for step in answer.steps
            ]
        most_runs = max(most_runs, *(len(machine.ran) for machine in flat + stepped))
        print(
            f"| {name} | {fmean(bool(a.named) for a in answers):.2%} "
            f"| {fmean(a.unsure for a in answers):.2%} | {fmean(exact):.2%} "
            f"| {cost(flat)} | {cost(stepped)} |"
        )
    print(f"\n{options.histories} histories of each kind. No search made over {most_runs} runs.")
    print(f"torchwhen's 95% interval held the true ratio {fmean(covered):.1%} of the time.")


if __name__ == "__main__":
    main()
