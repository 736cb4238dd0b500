"""Compare what a script printed on two runs."""

import difflib
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import zip_longest

from torchwhen.model.timings import without_timings

DEFAULT_TOLERANCE = 1e-4
# A dotted version, a number (the group), a word, or any other character.
TOKEN = re.compile(r"\d+(?:\.\d+){2,}|(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)|[^\W\d]\w*|\S")
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,16}\b")
_DEVICE = re.compile(r",\s*device='cuda:\d'")
_MOST_ROUNDING = Decimal("0.01")
_MOST_DIFF_LINES = 60


def comparable(stdout: str, release: str, *, reads_a_clock: bool = False) -> str:
    """Without what differs by itself: addresses, timings, and the version if it is printed."""
    stdout = re.sub(r"(?m)^.*\r(?=.)", "", stdout.replace("\r\n", "\n"))  # a progress bar's past
    if reads_a_clock:
        stdout = without_timings(stdout)
    version = rf"(?<![\w.]){re.escape(release)}(\.post\d+)?(\+[\w.]*\w)?(?![\w]|\.\d)"
    return re.sub(version, "<version>", _ADDRESS.sub("<address>", stdout))


def same_output(one: str, other: str, tolerance: float) -> bool:
    """Spacing is ignored, since torch pads numbers to the widest."""
    if one == other:
        return True
    pairs = zip_longest(TOKEN.finditer(one), TOKEN.finditer(other))
    return all(a and b and _same_token(a, b, tolerance) for a, b in pairs)


def _same_token(a: re.Match[str], b: re.Match[str], tolerance: float) -> bool:
    return a[0] == b[0] or bool(a[1] and b[1] and _close(a[1], b[1], tolerance))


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


def lines_shown(stdout: str, lines: Sequence[str], tolerance: float) -> list[str]:
    """Those lines of a report that the output holds, in their order, whatever the spacing."""
    tokens, found, done = list(TOKEN.finditer(stdout)), [], 0
    for line in lines:
        wanted = list(TOKEN.finditer(_DEVICE.sub("", line)))
        for start in range(done, len(tokens) - len(wanted) + 1):
            if all(_same_token(a, tokens[start + n], tolerance) for n, a in enumerate(wanted)):
                found.append(line)
                done = start + len(wanted)
                break
    return found
