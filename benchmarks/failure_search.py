"""How often the search places a simulated flaky failure, and how often it names a wrong release.

    python benchmarks/failure_search.py [--histories N] [--seed N]

A history has 53 releases. From a random one on, they fail at a rate between 20% and 100%; one
failure in five is steady. Up to a fifth of the releases cannot run, or fail in another way.
The histories are shared equally among four ways of asking.
"""

import argparse
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median

from torchwhen.model.attempt import Attempt
from torchwhen.search.failures import search_failure
from torchwhen.search.history import History
from torchwhen.search.question import Question

RELEASES = 53
WAYS = ("both ends", "--bad alone, later fixed", "--good alone", "no ends")
PASS = Attempt("pass")
FAILURE = Attempt("crash", "SIGSEGV", "SIGSEGV", lines=(7,))
SKIPS = (
    Attempt("unavailable", "no wheel"),
    Attempt("error", "no pkg_resources", "ModuleNotFoundError", lines=(1,), lacks="dependency"),
)


@dataclass
class Trial:
    verdict: str  # right, wrong or none
    attempts: int
    releases: int
    confidence: float


def simulate(seed: str, way: str) -> Trial:
    rng = random.Random(seed)
    rate = 1.0 if rng.random() < 0.2 else rng.uniform(0.2, 1)
    unable = rng.sample(range(1, RELEASES - 1), rng.randint(0, RELEASES // 5))
    skips = {release: rng.choice(SKIPS) for release in unable}
    able = [release for release in range(RELEASES) if release not in skips]
    fixed = way == WAYS[1]
    first = rng.randrange(1, len(able) - fixed)
    last = rng.randrange(first, len(able) - 1) if fixed else len(able) - 1
    truth = [("introduced", able[first - 1], able[first])]
    if fixed:
        truth.append(("fixed", able[last], able[last + 1]))

    def run(release: int, _number: int, _left: int) -> Attempt:
        fails = able[first] <= release <= able[last] and rng.random() < rate
        return skips.get(release) or (FAILURE if fails else PASS)

    history = History([str(release) for release in range(RELEASES)], run)
    question = Question(
        good=0 if way in (WAYS[0], WAYS[2]) else None,
        bad={WAYS[0]: RELEASES - 1, WAYS[1]: rng.choice(able[first : last + 1])}.get(way),
    )
    found = search_failure(history, question).boundaries
    named = [(edge.kind, edge.before, edge.after) for edge in found]
    return Trial(
        "right" if named == truth else "wrong" if set(named) - set(truth) else "none",
        sum(map(len, history.attempts)),
        sum(map(bool, history.attempts)),
        min((edge.confidence or 0 for edge in found), default=1),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the failure search on simulated histories.")
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    trials = defaultdict(list)
    for number in range(options.histories):
        way = WAYS[number % len(WAYS)]
        trials[way].append(simulate(f"{options.seed} {number}", way))
    trials["all"] = [trial for way in WAYS for trial in trials[way]]
    print("| Given | Right | Wrong | No answer | Median releases | Median attempts |")
    print("|---|--:|--:|--:|--:|--:|")
    for way, group in trials.items():
        counts = Counter(trial.verdict for trial in group)
        shares = " | ".join(f"{counts[v] / len(group):.2%}" for v in ("right", "wrong", "none"))
        releases, attempts = median(t.releases for t in group), median(t.attempts for t in group)
        print(f"| {way} | {shares} | {releases:.0f} | {attempts:.0f} |")
    stated = sum(1 - trial.confidence for trial in trials["all"]) / len(trials["all"])
    print(f"\nThe stated confidences allow {stated:.2%} wrong.")


if __name__ == "__main__":
    main()
