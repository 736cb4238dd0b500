"""Results as phrases, the same in every kind of report. They are plain text, not yet escaped."""

from collections.abc import Iterator

from packaging.version import Version

from torchwhen.common.text import plural, ranges, some_of
from torchwhen.model.metrics import METRICS, MetricName
from torchwhen.model.results import Cell, Change, Comparison, Finding, Step, Support, Verdict

_TESTS_NAMED = 5
_HEADLINES = {
    "introduced": "Introduced between {before} and {after}",
    "fixed": "Fixed between {before} and {after}",
    "first-seen": "First seen in {after}; {before} could not run the script",
    "changed": "Changed between {before} and {after}",
    "slower": "Slower between {before} and {after}",
    "faster": "Faster between {before} and {after}",
    "grew": "Grew between {before} and {after}",
    "shrank": "Shrank between {before} and {after}",
    "drift": "Drifted from {before} to {after}, with no single step",
}


def subject(item: Cell | Finding) -> str:
    return f"{item.case} [{item.variant}]" if item.variant else item.case


def heading(finding: Finding) -> str:
    metric = "" if finding.is_of_outcomes else f", {finding.metric}"
    more = f" and {plural(len(finding.tests) - 1, 'more test')}" if finding.tests[1:] else ""
    return f"{subject(finding)}{more} on {finding.device}{metric}"


def about(finding: Finding, *, device: bool = True) -> str:
    """What tells it from the other findings of its case."""
    metric = not finding.is_of_outcomes and finding.metric
    return ", ".join(part for part in (finding.variant, device and finding.device, metric) if part)


def summary(finding: Finding) -> str:
    if finding.status == "inconclusive":
        return f"Inconclusive. {finding.summary}"
    return finding.summary


def small_print(verdict: Verdict) -> Iterator[str]:
    yield from verdict.notes
    if verdict.not_run and verdict.cells:
        ordered = sorted({*verdict.not_run, *(cell.release for cell in verdict.cells)}, key=Version)
        yield f"Not run: {ranges(verdict.not_run, ordered)}."
    if setup := next((cell.setup for cell in verdict.cells if cell.setup), None):
        yield f"Measured on {verdict.date[:10]}, on {setup.host}."


def amount(value: float, metric: MetricName) -> str:
    return METRICS[metric].amount(value)


def headline(change: Change, metric: MetricName) -> str:
    text = _HEADLINES[change.kind].format(before=change.before, after=change.after)
    if change.step:
        return f"{text}: {_step(change.step, metric)}."
    if change.confidence is not None:
        # Rounded down, so that it never reads as certainty.
        return f"{text} (confidence {min(int(change.confidence * 1000), 999) / 10:g}%)."
    return f"{text}."


def caveats(change: Change) -> list[str]:
    lines = []
    if change.tests:
        lines.append(f"In {some_of(change.tests, _TESTS_NAMED)}.")
    if change.untested:
        lines.append(f"Between them, {', '.join(change.untested)} could not be judged.")
    if change.shared:
        lines.append(f"It holds with both sides on {change.shared}.")
    if change.rivals:
        lines.append(f"Rival cause, not ruled out: {'; '.join(change.rivals)}.")
    if narrowed := change.nightlies:
        lines.append(f"Among the nightlies, it is between {narrowed.before} and {narrowed.after}.")
        lines += caveats(narrowed)
    return lines


def commits(change: Change) -> str:
    """The address of the narrowest known range of upstream commits; it may be empty."""
    return (change.nightlies and change.nightlies.compare) or change.compare


def support(found: Support) -> list[str]:
    words = {None: "no release that ran", "": "every release that ran"}
    supported = words.get(found.supported, f"torch{found.supported}")
    declared = "no torch" if found.declared is None else f"torch{found.declared}"
    return [*found.notes, f"Supported on {found.device}: {supported}. Declared: {declared}."]


def offer(verdict: Verdict) -> list[str]:
    if not verdict.changes or any(change.cause for change in verdict.changes):
        return []
    return [f"Find the call to blame with: {verdict.command.replace(' bisect', ' explain', 1)}"]


def pin(verdict: Verdict) -> list[str]:
    if not verdict.avoid:
        return []
    return [f"To avoid it, require torch{verdict.avoid}. {verdict.avoid_note}"]


def sameness(comparison: Comparison) -> list[str]:
    ran = all(cell.attempts for cell in comparison.cells)
    return (
        ["They print the same."] if ran and comparison.diffs and not any(comparison.diffs) else []
    )


def tally(cell: Cell) -> str:
    """The outcome, with how often it was seen."""
    return f"{cell.outcome} {cell.matching} of {cell.attempts}" if cell.attempts else cell.outcome


def _step(step: Step, metric: MetricName) -> str:
    values = f"{amount(step.before_value, metric)} to {amount(step.after_value, metric)}"
    bound = ""
    if step.floored:
        bound = "at least " if step.ratio > 1 else "at most "
    return f"{values}, {bound}{step.ratio:.3g}x (95% interval {step.low:.3g} to {step.high:.3g})"
