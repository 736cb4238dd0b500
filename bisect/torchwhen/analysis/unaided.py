"""What to follow, where the user did not say."""

from collections.abc import Callable

from torchwhen.analysis.row import Row
from torchwhen.model.attempt import Attempt
from torchwhen.model.metrics import MetricName
from torchwhen.model.signatures import is_about_torch
from torchwhen.model.timings import printed_seconds, timing_patterns
from torchwhen.search.question import Question

# The same case with another metric, and the pattern of its own timing.
Following = Callable[[MetricName, str | None], Row]

_CLEARLY_SLOWER = 1.25  # between two single runs


def rows_to_try(row: Row, question: Question, following: Following) -> list[Row]:
    """`row` follows the outcome. The first row that shows a change gives the answer."""
    case, claims = row.job.case, question.claims
    has_ends = question.good is not None and question.bad is not None
    is_a_report = claims.symptom or claims.wrong_output or question.suspect is not None
    if claims.error or case.pytest_at or not (has_ends or is_a_report):
        return [row]
    suspects = (question.bad, question.suspect, *question.order(len(row.releases))[:3])
    tried = row.history.sweep([each for each in suspects if each is not None])
    bad = next((attempt for _, attempt in tried if attempt.ran and attempt.lacks != "api"), None)
    if not bad or bad.failed:
        return [row]
    timings = timing_patterns(bad.stdout) if case.reads_a_clock else []
    slowed = _slowed(row, question, bad, timings)
    if claims.symptom == "slow-down":
        return [following("time", slowed or next(reversed(timings), None))]
    if claims.symptom == "memory-growth":
        return [following("memory", None), following("leak", None)]
    # A script that checks its own result only prints by the way.
    prints_its_result = has_ends or claims.wrong_output or "assert" not in case.source
    rows = [following("output", None)] if bad.stdout.strip() and prints_its_result else []
    if slowed:
        rows.append(following("time", slowed))
    return [*rows, row] if has_ends or not rows else rows


def failed_meanwhile(row: Row, question: Question) -> bool:
    """Whether a search of something else saw the suspected release fail after all."""
    suspect = question.suspect if question.bad is None else question.bad
    seen = () if suspect is None else row.history.attempts[suspect]
    return row.job.follows != "failure" and any(map(is_about_torch, seen))


def _slowed(row: Row, question: Question, bad: Attempt, timings: list[str]) -> str | None:
    """Of the script's own timings, the one that is worst beside a good release's."""
    reported = row.positions(question.claims.good)
    good = question.good if question.good is not None else next(reported, None)
    if good is None:
        return None
    ratios = {}
    for pattern in timings[:20]:
        before, after = (printed_seconds(pattern, a.stdout) for a in (row.history.first(good), bad))
        if before and after and after / before >= _CLEARLY_SLOWER:
            ratios[pattern] = after / before
    return max(ratios, key=ratios.__getitem__, default=None)
