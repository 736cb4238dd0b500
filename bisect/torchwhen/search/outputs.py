"""The releases at which what a script prints changed."""

import difflib
import re
from dataclasses import replace
from decimal import Decimal
from itertools import zip_longest

from torchwhen.common.text import plural
from torchwhen.model.attempt import Attempt
from torchwhen.search.boundaries import Mark, find_boundary
from torchwhen.search.history import Answer, Boundary, History, coarse_to_fine
from torchwhen.search.question import Inconclusive, Question, require_a_runnable_script

DEFAULT_TOLERANCE = 1e-4
# A dotted version, a number (the group), a word, or any other character.
_TOKEN = re.compile(r"\d+(?:\.\d+){2,}|(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)|[^\W\d]\w*|\S")
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,16}\b")
_MOST_ROUNDING = Decimal("0.01")
_MOST_DIFF_LINES = 60


def comparable(stdout: str, release: str) -> str:
    """Without what differs by itself: addresses, and the version if the script prints it."""
    version = rf"(?<![\w.]){re.escape(release)}(\.post\d+)?(\+[\w.]*\w)?(?![\w]|\.\d)"
    return re.sub(version, "<version>", _ADDRESS.sub("<address>", stdout))


def same_output(one: str, other: str, tolerance: float) -> bool:
    """Spacing is ignored, since torch pads numbers to the widest."""
    if one == other:
        return True
    for a, b in zip_longest(_TOKEN.finditer(one), _TOKEN.finditer(other)):
        if not (a and b) or not (a[0] == b[0] or (a[1] and b[1] and _close(a[1], b[1], tolerance))):
            return False
    return True


def _close(one: str, other: str, tolerance: float) -> bool:
    if one.lstrip("-").isdigit() or other.lstrip("-").isdigit():
        return False  # counts and indices are exact, and 3 for 3. is a change of type
    a, b = Decimal(one), Decimal(other)
    if not tolerance and a.is_signed() != b.is_signed():
        return False  # 0. and -0. are equal as numbers
    finer, coarser = sorted((_last_digit(one), _last_digit(other)))
    # One value printed in two formats differs by up to half of the coarser format's last digit.
    allowed = (coarser + finer) / 2 if 0 < finer < coarser else Decimal(0)
    size = max(abs(a), abs(b))
    # The least difference can turn the last digit. That is taken for rounding only where the digit
    # is a small part of the number: 0.0002 is twice 0.0001.
    if tolerance and finer <= size * _MOST_ROUNDING:
        allowed = max(allowed, finer)
    return abs(a - b) <= max(allowed, size * Decimal(tolerance))


def _last_digit(number: str) -> Decimal:
    """What the last digit is worth. torch prints four decimals; a number with fewer is exact."""
    digits, _, exponent = number.lower().partition("e")
    decimals = len(digits.partition(".")[2])
    return Decimal(f"1e{int(exponent or 0) - decimals}" if decimals >= 4 else 0)


def output_diff(before: str, after: str, names: tuple[str, str], tolerance: float) -> str:
    old, new = before.splitlines(), after.splitlines()
    pairs = enumerate(zip(old, new, strict=False))
    # Start at the first real difference: diffing is quadratic, and only so much is shown.
    start = next((n for n, (a, b) in pairs if not same_output(a, b, tolerance)), None)
    start = max(0, (min(len(old), len(new)) if start is None else start) - 3)
    old, new = (lines[start : start + _MOST_DIFF_LINES] for lines in (old, new))
    if len(old) == len(new):
        new = [a if same_output(a, b, tolerance) else b for a, b in zip(old, new, strict=True)]
    diff = list(difflib.unified_diff(old, new, *names, lineterm=""))[:_MOST_DIFF_LINES]
    hunk = re.compile(r"(?<=[-+])\d+")
    return "\n".join(
        hunk.sub(lambda n: str(int(n[0]) + start), line) if line.startswith("@@") else line[:300]
        for line in diff
    )


def search_output(history: History, question: Question, tolerance: float) -> Answer:
    """The attempts' output must already be `comparable`."""
    try:
        return _Search(history, tolerance).answer(question)
    except Inconclusive as stop:
        return Answer("inconclusive", str(stop))


class _Search:
    def __init__(self, history: History, tolerance: float) -> None:
        self.history, self.tolerance = history, tolerance

    def answer(self, question: Question) -> Answer:
        history, good, bad = self.history, question.good, question.bad
        question.require_ends_pass(history)
        ends = [end for end in (good, bad) if end is not None]
        oldest, newest = question.span(len(history))
        order = [newest, oldest] if len(ends) == 2 else coarse_to_fine(oldest, newest)
        require_a_runnable_script(history, newest)
        passing = (release for release, a in history.sweep(order) if a.outcome == "pass")
        start = bad if bad is not None else next(passing, None)
        if start is None:
            first = history.first(newest)
            raise Inconclusive(f"The script passes nowhere. {history.names[newest]} gives {first}.")
        history.run(start)
        self._require_steady()
        if all(self._same(start, history.first(release)) for release in passing):
            count = sum(map(history.passed, order))
            if count < 2:
                raise Inconclusive(f"The script passes on {history.names[start]} alone.")
            printed = "the same" if history.first(start).stdout.strip() else "nothing"
            return Answer("no-change", f"It prints {printed} on {plural(count, 'release')}.")
        onward = len(ends) != 1 or bad is None  # --bad alone asks about that one output
        boundaries = self._walk(start, oldest, onward)[::-1] + self._walk(start, newest, onward)
        summary = f"The output changed {'once' if len(boundaries) == 1 else 'several times'}."
        return Answer("found", summary, tuple(boundaries))

    def _walk(self, start: int, end: int, onward: bool) -> list[Boundary]:
        boundaries: list[Boundary] = []
        step = 1 if end > start else -1
        while True:

            def mark(attempt: Attempt, reference: int = start) -> Mark:
                self._require_steady()
                if attempt.outcome != "pass":
                    return Mark.SKIP
                return Mark.BAD if self._same(reference, attempt) else Mark.GOOD

            found = find_boundary(self.history, mark, range(start, end + step, step))
            if not found or found.kind == "changed":  # nothing beyond it passes
                return boundaries
            boundaries.append(replace(found, kind="changed"))
            if not onward:
                return boundaries
            start = found.after if step == 1 else found.before

    def _same(self, release: int, attempt: Attempt) -> bool:
        reference = next(a for a in self.history.attempts[release] if a.outcome == "pass")
        return same_output(reference.stdout, attempt.stdout, self.tolerance)

    def _require_steady(self) -> None:
        for release, seen in enumerate(self.history.attempts):
            if not seen or seen[-1].outcome != "pass":
                continue
            name = self.history.names[release]
            if not seen[-1].stdout_is_whole:
                raise Inconclusive(f"On {name} it prints more than the 2 MB that are compared.")
            if not self._same(release, seen[-1]):
                raise Inconclusive(
                    f"The output differs between two runs on {name}. Seed the random numbers"
                    " (torch.manual_seed) and print no times."
                )
