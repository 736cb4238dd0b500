"""The clocks, timings and rates in what a script prints."""

import math
import re
from contextlib import suppress
from statistics import median

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "min": 60.0}
_NUMBER = r"(?<![\w.])\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_UNIT = r"(?:[nuµμm]s|msecs?|milliseconds?|s|secs?|seconds?|mins?(?![ :=]+-?\d)|minutes?)\b"
_LABEL = r"(?<![a-z])(?:time|took|takes?|elapsed|latency|duration)(?: taken| elapsed| is)?"
_TIMING = re.compile(rf"(?i)({_NUMBER})(?= ?{_UNIT})|{_LABEL}(?: ?\(\w+\))?[ :=]+({_NUMBER})")
_RATE = re.compile(
    rf"(?i){_NUMBER}(?= ?[a-z]+(?:/s(?:ec)?\b| per second))"
    rf"|(?:\b(?:eta|throughput|speed(?:up)?|fps))[ :=]+({_NUMBER})"
)
_CLOCK = re.compile(
    r"\b\d{4}[-/]\d\d[-/]\d\d(?:T|\b)|\d{1,2}:\d\d:\d\d(?:[.,]\d+)?\b"
    r"|\d\d:\d\d<(?:\d\d:\d\d|\?)"  # a progress bar's time so far, and to go
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) \w{3} +\d+"
)


def without_timings(stdout: str) -> str:
    """Two runs can agree on these by chance, so they cannot be left to learning."""

    def masked(found: re.Match[str]) -> str:
        return found[0][: found.start(found.lastindex or 0) - found.start()] + "<time>"

    return _RATE.sub(masked, _TIMING.sub(masked, _CLOCK.sub("<time>", stdout)))


def timing_patterns(stdout: str) -> list[str]:
    """For each timing that it printed, a regular expression whose first group finds it again."""
    patterns = []
    for line in stdout.splitlines():
        for found in _TIMING.finditer(line := line[:300]):
            start, end = found.span(found.lastindex or 0)
            before = re.escape(line[:start].lstrip()).replace("\\ ", " ")
            before = re.sub(
                r" +", " +", re.sub(r"(?:\\?[-.]?\d+(?:e\\?[-+]\d+)?)+", r"[-+.\\de]+", before)
            )
            # The unit is left open, since torch's own timer picks it by the size of the number.
            unit = "(?= ?[a-zµμ])" if re.match(rf" ?{_UNIT}", line[end:]) else ""
            patterns.append(rf"^ *{before}([\d.]+(?:e[-+]\d+)?){unit}")
    return list(dict.fromkeys(patterns))


def printed_number(pattern: str, stdout: str) -> float | None:
    """The last, as of a loss."""
    return next((value for value, _ in reversed(_matches(pattern, stdout))), None)


def printed_seconds(pattern: str, stdout: str) -> float | None:
    """The median, as of a log with a time for each step."""
    values = []
    for value, rest in _matches(pattern, stdout):
        unit = re.match(r" ?(\w*)", rest.replace("milli", "m"))
        prefixes = (scale for name, scale in _SECONDS.items() if unit and unit[1].startswith(name))
        values.append(value * next(prefixes, 1.0))
    return median(values) if values else None


def _matches(pattern: str, stdout: str) -> list[tuple[float, str]]:
    """Each number, with the text that follows it."""
    found = []
    for match in re.finditer(pattern, stdout, re.MULTILINE):
        with suppress(TypeError, ValueError):
            if math.isfinite(value := float(match[1].replace(",", ""))):
                found.append((value, stdout[match.end(1) : match.end(1) + 20]))
    return found
