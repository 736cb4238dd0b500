"""The requirement that keeps clear of what a bisect found."""

import math
from collections.abc import Sequence
from itertools import accumulate, compress

from torchwhen.analysis.row import Search
from torchwhen.model.metrics import METRICS
from torchwhen.model.results import Change, Verdict
from torchwhen.search.support import specifier

_WORSENING = {"introduced": 1.0, "fixed": -1.0}


def add(done: Search, verdict: Verdict) -> Verdict:
    if any(change.kind == "drift" for change in verdict.changes):
        return verdict  # no release is where it goes wrong
    row, bad = done.row, set[int]()
    for test in {test for change in verdict.changes for test in change.tests or ("",)}:
        bad |= _bad_releases(done, [c for c in verdict.changes if not test or test in c.tests])
    tagged = {n: release.version for n, release in enumerate(row.releases) if release.is_tagged}
    seen = {cell.release for cell in verdict.cells if cell.attempts}
    seen_bad = {version for n, version in tagged.items() if n in bad and str(version) in seen}
    avoid = specifier({version: n not in bad for n, version in tagged.items()}, seen_bad)
    if not (avoid and seen_bad):
        return verdict
    last = max(n for n in tagged if row.names[n] in seen)
    state = "still shows it" if last in bad else "is clear of it"
    if tagged[last] == row.newest:
        return verdict.having(avoid=avoid, avoid_note=f"The newest release, {row.newest}, {state}.")
    unknown = f"later releases, up to {row.newest}, were not tried"
    return verdict.having(avoid=avoid, avoid_note=f"{tagged[last]} {state}; {unknown}.")


def _bad_releases(done: Search, changes: Sequence[Change]) -> set[int]:
    """The changes cut the releases into stretches. All but the best of those are bad."""
    row = done.row
    starts = [0, *(row.position(change.after) for change in changes)]
    ends = [*(row.position(change.before) for change in changes), len(row.releases) - 1]
    stretches = [range(start, end + 1) for start, end in zip(starts, ends, strict=True)]
    fine = _are_fine(done, changes, stretches)
    return set(range(len(row.releases))).difference(*compress(stretches, fine))


def _are_fine(done: Search, changes: Sequence[Change], stretches: Sequence[range]) -> list[bool]:
    # Only the user knows which output or number is right.
    row, good, bad = done.row, done.question.good, done.named_bad
    if row.job.follows == "output" and good is not None:
        sides = [row.position(changes[0].before), *(stretch.start for stretch in stretches[1:])]
        return [done.answer.same(row.typical(good).stdout, row.typical(n).stdout) for n in sides]
    if not METRICS[row.job.metric].lower_is_better:
        if good is None:
            return [bad is not None and bad not in stretch for stretch in stretches]
        return [good in stretch for stretch in stretches]
    moves = [math.log(c.step.ratio) if c.step else _WORSENING.get(c.kind, 0) for c in changes]
    levels = list(accumulate(moves, initial=0.0))
    leeway = min((abs(move) / 2 for move in moves if move), default=0)
    return [level < min(levels) + leeway for level in levels]
