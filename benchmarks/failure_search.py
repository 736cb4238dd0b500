"""How often the search places a simulated failure, and how often it names a wrong release.

    python benchmarks/failure_search.py [--histories N] [--seed N]

A history has 53 releases, of which up to a fifth cannot run. The histories are shared equally
among four ways of asking. A failure shows at a rate between 20% and 100%, or is steady.

Flaky: one crash, from a random release on. One in five is steady.

Several failures: two or three errors, one after another, most of them from one statement and of
one type. Half are steady, half are reworded once or twice, and every message prints numbers and
a path that change from run to run. An error may directly follow another. A boundary is wrong unless
an error starts, ends or is reworded just there, with no healthy release between it and the failure
that was followed. So it is wrong to call a rewording a fix. A verdict is right if none is wrong and
it has every boundary of the error that it follows.
"""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from torchwhen.model.attempt import Attempt
from torchwhen.search.failures import search_failure
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.question import Question

RELEASES = 53
WAYS = ("both ends", "--bad alone, later fixed", "--good alone", "no ends")
PASS = Attempt("pass")
FAILURE = Attempt("crash", "SIGSEGV", "SIGSEGV", lines=(7,))
SKIPS = (
    Attempt("unavailable", "no wheel"),
    Attempt("error", "no pkg_resources", "ModuleNotFoundError", lines=(1,), lacks="dependency"),
)
WORDINGS = (
    ("expected scalar type Long", "expected a Long tensor", "indices must be integers"),
    ("stride mismatch", "strides do not match", "this view needs contiguous memory"),
    ("invalid values", "found values that are invalid", "the constraint is not satisfied"),
)


@dataclass
class Trial:
    verdict: str  # right, wrong or none
    attempts: int
    releases: int
    risk: float  # of a wrong boundary, by the confidences that the verdict states
    steady: bool


@dataclass(frozen=True)
class Error:
    name: str  # the same in all its wordings
    line: int
    words: str
    rate: float


def simulate(seed: str, way: str) -> Trial:
    rng = random.Random(seed)
    rate = 1.0 if rng.random() < 0.2 else rng.uniform(0.2, 1)
    skips, able = _releases(rng)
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
    answer = search_failure(history, question)
    named = [(boundary.kind, boundary.before, boundary.after) for boundary in answer.boundaries]
    verdict = "right" if named == truth else "wrong" if set(named) - set(truth) else "none"
    return _trial(verdict, history, answer, steady=rate == 1)


def simulate_several(seed: str, way: str) -> Trial:
    rng = random.Random(seed)
    skips, able = _releases(rng)
    errors = _errors(rng, able)

    def run(release: int, _number: int, _left: int) -> Attempt:
        error = errors.get(release)
        if not error or rng.random() >= error.rate:
            return skips.get(release, PASS)
        message = f"{error.words}: got {rng.random()} in /tmp/{rng.getrandbits(32):x}/model.pt"
        # The search does not read `detail`, so it can say which release this came from.
        return Attempt("error", str(release), "RuntimeError", message, lines=(error.line,))

    history = History([str(release) for release in range(RELEASES)], run)
    good = 0 if way in (WAYS[0], WAYS[2]) else None
    bad = rng.choice(list(errors)) if way in WAYS[:2] else None
    answer = search_failure(history, Question(good, bad))
    verdict = "none"
    if answer.followed and answer.boundaries:
        followed = int(answer.followed.detail)
        if not all(_is_true(boundary, followed, errors, able) for boundary in answer.boundaries):
            verdict = "wrong"
        elif _is_complete(answer, errors[followed], errors, able, has_a_fix=way != WAYS[0]):
            verdict = "right"
    return _trial(verdict, history, answer, steady=all(e.rate == 1 for e in errors.values()))


def _releases(rng: random.Random) -> tuple[dict[int, Attempt], list[int]]:
    unable = rng.sample(range(1, RELEASES - 1), rng.randint(0, RELEASES // 5))
    skips = {release: rng.choice(SKIPS) for release in unable}
    return skips, [release for release in range(RELEASES) if release not in skips]


def _errors(rng: random.Random, able: list[int]) -> dict[int, Error]:
    """The error of each release that has one. The oldest release passes."""
    kinds, errors = rng.sample(WORDINGS, rng.randint(2, 3)), {}
    cuts = sorted(rng.sample(range(1, len(able)), 2 * len(kinds)))
    for end in range(1, len(cuts), 2):
        if rng.random() < 0.25:  # it lasts until the next one, or to the newest release
            cuts[end] = [*cuts, len(able)][end + 1]
    for wordings, start, stop in zip(kinds, cuts[::2], cuts[1::2], strict=True):
        line = 7 if rng.random() < 0.8 else 3
        rate = 1.0 if rng.random() < 0.5 else rng.uniform(0.2, 1)
        rewordings = [rng.randrange(start, stop) for _ in range(rng.choice((0, 0, 1, 2)))]
        for at in range(start, stop):
            errors[able[at]] = Error(
                wordings[0], line, wordings[sum(at > r for r in rewordings)], rate
            )
    return errors


def _is_true(boundary: Boundary, followed: int, errors: dict[int, Error], able: list[int]) -> bool:
    is_older = boundary.after <= followed
    inner = boundary.after if is_older else boundary.before
    low, high = sorted((inner, followed))
    if any(release not in errors for release in able if low <= release <= high):
        return False
    if boundary.kind in ("introduced", "fixed"):
        same = [release for release, error in errors.items() if error.name == errors[inner].name]
    else:
        same = [release for release, error in errors.items() if error == errors[inner]]
    return inner == (min(same) if is_older else max(same))


def _is_complete(
    answer: Answer, followed: Error, errors: dict[int, Error], able: list[int], *, has_a_fix: bool
) -> bool:
    """Each wording has its start, and its end unless the search was asked to stop short of it."""
    assert answer.followed
    newest = able[-1] if has_a_fix else int(answer.followed.detail)
    own = {r: e for r, e in errors.items() if e.name == followed.name and r <= newest}
    starts = {min(r for r in own if own[r] == wording) for wording in own.values()}
    ends = {max(own)} - {newest}
    afters, befores = {b.after for b in answer.boundaries}, {b.before for b in answer.boundaries}
    return starts <= afters and ends <= befores


def _trial(verdict: str, history: History, answer: Answer, *, steady: bool) -> Trial:
    return Trial(
        verdict,
        sum(map(len, history.attempts)),
        sum(map(bool, history.attempts)),
        sum(1 - (boundary.confidence or 0) for boundary in answer.boundaries),
        steady,
    )


def report(title: str, simulation: Callable[[str, str], Trial], histories: int, seed: int) -> None:
    trials = defaultdict(list)
    for number in range(histories):
        way = WAYS[number % len(WAYS)]
        trials[way].append(simulation(f"{seed} {number}", way))
    trials["all"] = [trial for way in WAYS for trial in trials[way]]
    trials["steady ones"] = [trial for trial in trials["all"] if trial.steady]
    print(f"| {title} | Right | Wrong | No answer | Median releases | Median attempts |")
    print("|---|--:|--:|--:|--:|--:|")
    for way, group in trials.items():
        if not group:
            continue
        counts = Counter(trial.verdict for trial in group)
        shares = " | ".join(f"{counts[v] / len(group):.2%}" for v in ("right", "wrong", "none"))
        releases, attempts = median(t.releases for t in group), median(t.attempts for t in group)
        print(f"| {way} | {shares} | {releases:.0f} | {attempts:.0f} |")
    stated = sum(trial.risk for trial in trials["all"]) / histories
    print(f"\nThe stated confidences allow {stated:.2%} wrong.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the failure search on simulated histories.")
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    report("Flaky", simulate, options.histories, options.seed)
    report("Several failures", simulate_several, options.histories, options.seed)


if __name__ == "__main__":
    main()
