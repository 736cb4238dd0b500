"""A line for each case, with the most telling cases first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchwhen.model.results import CaseInfo, Change, Device, Finding, Matrix
from torchwhen.report import grid as layout
from torchwhen.report import words

CHANGED, FAILING, UNSETTLED, STEADY, UNJUDGED = GROUPS = (
    "Changed between releases",
    "Fails wherever it ran",
    "Inconclusive",
    "No change",
    "No findings",
)
_TONES = {
    **dict.fromkeys(["introduced", "first-seen", "slower", "grew"], "worse"),
    **dict.fromkeys(["fixed", "faster", "shrank"], "better"),
}


@dataclass(frozen=True)
class Chip:
    """A change, or a finding that has none, in a few words."""

    tone: str
    about: str
    lead: str
    text: str


@dataclass(frozen=True)
class Entry:
    """A case's findings, or those that several tests share."""

    id: str
    case: CaseInfo
    tests: tuple[str, ...]
    findings: tuple[Finding, ...]
    chips: tuple[Chip, ...]
    group: str


def entries(matrix: Matrix) -> list[Entry]:
    """A case with no findings and nothing said about it is left to the grid."""
    by_case = layout.findings_by_case(matrix)
    devices = {cell.device for cell in matrix.cells if layout.ran(cell)}
    found: list[Entry] = []
    for case in layout.cases(matrix):
        by_tests: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
        for finding in by_case[case.name]:
            by_tests[finding.tests if len(finding.tests) > 1 else ()].append(finding)
        if not by_tests and (case.title or case.link or case.reported):
            by_tests[()] = []
        for tests, findings in by_tests.items():
            chips = tuple(_chips(findings, devices))
            # A device on which nothing at all could run does not unsettle what another found.
            group = _group([f for f in findings if f.device in devices] or findings)
            found.append(Entry(f"finding-{len(found)}", case, tests, tuple(findings), chips, group))
    return found


def grouped(found: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups = {title: [entry for entry in found if entry.group == title] for title in GROUPS}
    return {title: members for title, members in groups.items() if members}


def by_row(found: Sequence[Entry]) -> defaultdict[str, list[Entry]]:
    """The entries that speak of each case or test."""
    speaking = defaultdict(list)
    for entry in found:
        for name in entry.tests or [entry.case.name]:
            speaking[name].append(entry)
    return speaking


def _group(findings: Sequence[Finding]) -> str:
    statuses = {finding.status for finding in findings}
    if "found" in statuses:
        return CHANGED
    if any(finding.status == "no-change" and finding.failure for finding in findings):
        return FAILING
    return UNSETTLED if "inconclusive" in statuses else STEADY if statuses else UNJUDGED


def _chips(findings: Sequence[Finding], devices: set[Device]) -> Iterator[Chip]:
    """`devices` are those on which anything ran."""
    telling = [f for f in findings if f.status != "no-change" or f.is_of_outcomes] or findings
    name_device = len({*devices, *(finding.device for finding in findings)}) > 1
    for finding in sorted(telling, key=lambda finding: not finding.changes):
        subject = words.about(finding, device=name_device)
        yield from (_change(change, subject) for change in finding.changes)
        if finding.status == "inconclusive":
            text = words.summary(finding) if finding.device in devices else "did not run"
            yield Chip("unknown", subject, "", text)
        elif not finding.changes:
            yield Chip("plain", subject, "", finding.summary)


def _change(change: Change, subject: str) -> Chip:
    lead = change.kind.replace("-", " ").capitalize()
    if step := change.step:
        lead += f" {('≥' if step.ratio > 1 else '≤') * step.floored}{step.ratio:.3g}x"
    text = f"{change.before} → {change.after}" + (", with a rival cause" if change.rivals else "")
    return Chip(_TONES.get(change.kind, "other"), subject, lead, text)
