"""A row's search, made again from the attempts that shards recorded. Nothing runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, groupby, pairwise, takewhile

from packaging.version import Version

from torchwhen.analysis.findings import Found, make_finding
from torchwhen.analysis.measuring import join_steps
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.suite_searches import search_grid
from torchwhen.attempts.recorded import NOT_RECORDED, RecordedLab, Records, read_attempts
from torchwhen.model.release import Release
from torchwhen.model.results import Finding
from torchwhen.model.signatures import alike
from torchwhen.releases.commits import Commits
from torchwhen.search.history import Answer
from torchwhen.search.rows import search_row


def replay_row(
    records: Records, owners: Mapping[str, int], *, bisect: bool, threshold: float | None
) -> Found:
    """`owners` has each release that the matrix asked for, and the index of its shard."""
    first = next(iter(records.values()))
    owner, owned = 0, {}
    for name in first.releases:  # one between two others goes with the older
        owned[name] = owner = owners.get(name, owner)
    present = {name for name in owned if owned[name] in records}
    if not present:
        return Found([], [])
    recorded = RecordedLab(records, {name: owned[name] for name in present})
    if first.is_command:
        whole = _row(recorded, present, owners)
        return search_grid(whole, owners, bisect=bisect)
    runs = groupby(first.releases, present.__contains__)
    spans = [list(names) for is_present, names in runs if is_present]
    # No search reaches what a shard ran on its way to a missing one, yet a failure may be there.
    beyond = (takewhile(lambda name: name not in owners, reversed(span)) for span in spans)
    asked = {*owners, *chain.from_iterable(beyond)}
    parts = [_row(recorded, span, asked) for span in spans]
    row = parts[0] if len(parts) == 1 else _row(recorded, present, asked)
    answers = _across_gaps(row, parts) if bisect and len(parts) > 1 else _search(row, bisect=bisect)
    findings = [make_finding(Search(row, each)) for each in answers]
    for name in present:
        rounds = read_attempts(records[owned[name]].rounds.get(name, ()))
        row.history.record(row.position(name), *rounds)
    not_run = row.history.untried_names
    findings += [each.having(not_run=not_run) for each in _steps(records, present, threshold)]
    controls = [
        cell
        for number in range(len(first.controls))
        for index, record in records.items()
        for cell in record.controls[number]
        if owned[cell.release] == index
    ]
    return Found(findings, [*row.cells(), *controls])


def _across_gaps(row: Row, parts: Sequence[Row]) -> list[Answer]:
    """Where shards are missing, each stretch is searched alone, so that no boundary spans one."""
    answers, names = [], row.names
    whole = _search(row, bisect=False)
    for part in parts:
        found = _search(part, bisect=True)
        answers += [each for each in found if each.followed and each.status != "no-change"]
        for position in part.history.tried:
            known = len(row.history.attempts[position])
            row.history.record(position, *part.history.attempts[position][known:])
    ran = [[p for p in part.history.tried if row.typical(p).ran] for part in parts]
    for older, newer in pairwise(filter(None, ran)):
        a, b = row.typical(older[-1]), row.typical(newer[0])
        if not alike(a, b):
            sides = f"{names[older[-1]]} ({a.outcome}) and {names[newer[0]]} ({b.outcome})"
            summary = f"The outcome changes somewhere between {sides}, where a shard is missing."
            answers.append(Answer("inconclusive", summary))
    return answers or whole


def _steps(records: Records, present: Collection[str], threshold: float | None) -> list[Finding]:
    by_metric: dict[str, list[tuple[Finding, Sequence[str]]]] = defaultdict(list)
    for record in records.values():
        seen = {
            name: read_attempts((*record.attempts.get(name, ()), *record.rounds.get(name, ())))
            for name in record.releases
        }
        measured = [n for n in seen if any(a.outcome == "pass" and a.sample for a in seen[n])]
        for finding in record.steps:
            # A step onto a missing shard's first release has no cell to show for it.
            shown = tuple(change for change in finding.changes if change.after in present)
            if shown != finding.changes:
                doubt = "It moves where a shard is missing."
                finding = finding.having(changes=shown, status="inconclusive", summary=doubt)
            by_metric[finding.metric].append((finding, measured))
    return [join_steps(parts, threshold) for parts in by_metric.values()]


def _row(lab: RecordedLab, span: Collection[str], asked: Collection[str]) -> Row:
    """Starts as a matrix's row does, with one attempt on each release that was asked for."""
    records = list(lab.records.values())
    commands = {name: text for record in records for name, text in record.run_commands.items()}
    row = Row(
        lab,
        lab.job,
        [Release(Version(name), ()) for name in records[0].releases],
        newest=max(Version(record.newest) for record in records),
        commits=Commits("", offline=True),
        threshold=None,
        run_command=commands.__getitem__,
        bisect_command=lambda _: records[0].bisect_command,
    )
    for position, name in enumerate(row.names):
        seen = lab.series[name] if name in span else []
        if any(each.ran and not alike(each, seen[0]) for each in seen):
            row.history.record(position, *seen)  # a rare failure must not be left unread
        elif seen and name in asked:
            row.history.first(position)
    return row


def _search(row: Row, *, bisect: bool) -> list[Answer]:
    answers = search_row(row.history, bisect=bisect)
    row.history.forget(NOT_RECORDED)
    return answers
