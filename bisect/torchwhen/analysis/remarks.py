"""What a reader would otherwise miss in the cells."""

from collections import defaultdict
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from torchwhen.analysis.row import Row, Search
from torchwhen.common.text import ranges
from torchwhen.model.attempt import Attempt
from torchwhen.model.results import Finding
from torchwhen.model.signatures import alike
from torchwhen.search.history import Answer


def add(search: Search, finding: Finding) -> Finding:
    return finding.having(notes=(*finding.notes, *_remarks(search.row, search.answer)))


def _remarks(row: Row, answer: Answer) -> Iterator[str]:
    names, followed = row.names, answer.followed
    groups: dict[str, list[str]] = defaultdict(list)
    for name, seen in zip(names, row.history.attempts, strict=True):
        for remark in dict.fromkeys(_remark(row, attempt, followed) for attempt in seen):
            if remark:
                groups[remark].append(name)
        declared = next((a.setup.declared_torch for a in seen if a.setup), None)
        if declared and not SpecifierSet(declared).contains(name, prereleases=True):
            groups[f"On {{}} the project's own torch{declared} was overridden."].append(name)
    for side in (side for edge in answer.boundaries for side in (edge.before, edge.after)):
        there = row.typical(side, followed)
        if followed and alike(there, followed) and there.lines != followed.lines:
            groups[f"On {{}} it is {there.detail}, which is taken for the same failure."].append(
                names[side]
            )
    if seeded := sorted({name for seen in row.history.attempts for a in seen for name in a.seeded}):
        yield f"torchwhen seeded {' and '.join(seeded)}, which the script leaves unseeded."
    for remark, releases in groups.items():
        yield remark.replace("{}", ranges(releases, names), 1)


def _remark(row: Row, attempt: Attempt, followed: Attempt | None) -> str | None:
    if attempt.lacks in ("package", "dependency"):
        return f"On {{}} a package is missing, which is no fault of torch's: {attempt.message}."
    if attempt.wrote:
        return f"On {{}} it changed {', '.join(attempt.wrote[:3])}, as --writable allows."
    if attempt.setup and attempt.setup.fell_back:
        return "On {} it reached for GPU code, so it ran on a whole install."
    if attempt.failed and not attempt.lacks and row.job.follows != "failure" and not followed:
        return f"On {{}} the outcome is `{attempt.outcome}`; --metric outcome would bisect that."
    return None
