"""`bisect`: one case, to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.analysis import nightlies
from torchwhen.analysis.backtrace import stacks
from torchwhen.analysis.findings import make_finding, tolerance
from torchwhen.analysis.measuring import Measuring
from torchwhen.analysis.row import Row
from torchwhen.analysis.suite_searches import search_ends
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.release import Release, parse_release
from torchwhen.model.results import Cell, Finding, Support, Verdict, latest_date
from torchwhen.report.commands import command_for
from torchwhen.running.executor import obstacle
from torchwhen.search.failures import search_failure
from torchwhen.search.outputs import search_output
from torchwhen.search.question import Question
from torchwhen.search.support import find_support
from torchwhen.workflows.lab import Lab


def bisect_case(lab: Lab, case: Case, good: str | None, bad: str | None) -> Verdict:
    job = _job(lab, case)
    ends = [word for pair in (("--good", good), ("--bad", bad)) if pair[1] for word in pair]
    command = command_for(lab.options, job, *map(str, ends))
    lab.show_made_script(case)
    lab.name([end for end in (good, bad) if end])
    try:
        if missing := _missing(lab, job, ends_given=bool(ends)):
            return _without_the_means(lab, job, missing, command)
        catalog = lab.catalog(job.device)
        given = [None if end is None else catalog.find(end) for end in (good, bad)]
    except Unavailable as error:
        return _verdict(job, _inconclusive(job, [str(error)], command), ())
    if given[0] and given[0] == given[1]:
        raise BadInput(f"--good and --bad are the same release, {given[0]}.")
    row = Row(lab, job, _within_reach(lab, job, [end for end in given if end]))
    hints = (job.case.named_release or "", *job.case.settings.reported.bad)
    versions = [release.version for release in row.releases]
    question = Question(
        good=row.releases.index(given[0]) if given[0] else None,
        bad=row.releases.index(given[1]) if given[1] else None,
        match=lab.options.match,
        declared=job.case.settings.failure,
        hint=next((versions.index(v) for v in map(parse_release, hints) if v in versions), None),
    )
    row.prepare([end for end in (question.good, question.bad) if end is not None])
    verdict = _narrowed(_search(row, question, command), row)
    first, last = question.span(len(row.releases))
    out_of_reach = [str(r) for r in catalog.published if r.version < versions[0] and not r.builds]
    notes = list(catalog.notes)
    if out_of_reach and question.good is None:
        notes.append(f"No wheel could be had for {', '.join(out_of_reach)}.")
    not_run = [name for name in row.history.names[first : last + 1] if name in verdict.not_run]
    return verdict.model_copy(update={"notes": (*verdict.notes, *notes), "not_run": tuple(not_run)})


def _search(row: Row, question: Question, command: str) -> Verdict:
    job, holds = row.job, None
    if job.metric == "outcome":
        if job.case.pytest_at and (found := search_ends(row, command, question)):
            (finding,), cells = found.findings, found.cells
            stack = next(
                (c.stack for c in cells if f"{c.outcome}: {c.detail}" == finding.failure), ""
            )
            of_interest = {c.case for c in cells if c.outcome not in ("pass", "unavailable")}
            shown = [cell for cell in cells if cell.case in of_interest]
            return _verdict(job, finding, shown, stack, support=found.support)
        answer = search_failure(row.history, question)
    elif job.metric == "output":
        answer = search_output(row.history, question, tolerance(row))
    else:
        measuring = Measuring(row, job.metric)
        answer, holds = measuring.search(question), measuring.holds
    finding = make_finding(row, answer, job.metric, command, holds)
    cells, names = row.cells(answer.followed), row.history.names
    tried = [cell.release for cell in cells]
    supported = (
        find_support(cells, job.device, names, tried, str(row.newest)) if job.case.command else None
    )
    return _verdict(job, finding, cells, *stacks(row, answer), support=supported)


def _narrowed(verdict: Verdict, row: Row) -> Verdict:
    """Search the nightlies between the two sides of each change, where the index has any."""
    changes, cells = [], list(verdict.cells)
    for change in verdict.changes:
        sides = [row.release(Version(name)) for name in (change.before, change.after)]
        inner = nightlies.between(sides[0], sides[1], row.lab.sources(row.job.device).nightlies)
        searchable = row.job.metric != "outcome" or change.kind in ("introduced", "fixed")
        if inner and searchable and change.kind != "drift":
            ends = (0, len(inner) + 1)[:: -1 if change.kind == "fixed" else 1]
            question = Question(ends[0], ends[1], match=row.lab.options.match)
            closer = _search(Row(row.lab, row.job, [sides[0], *inner, sides[1]]), question, "")
            cells += [cell for cell in closer.cells if Version(cell.release).is_devrelease]
            same = [each for each in closer.changes if each.kind == change.kind]
            if len(same) == 1 and (same[0].before, same[0].after) != (change.before, change.after):
                change = change.model_copy(
                    update={"nightlies": same[0].model_copy(update={"tests": ()})}
                )
        changes.append(change)
    if len(cells) > len(verdict.cells):
        cells.sort(key=lambda cell: (cell.case, Version(cell.release)))
    return verdict.model_copy(update={"changes": tuple(changes), "cells": tuple(cells)})


def _job(lab: Lab, case: Case) -> Job:
    options = lab.options
    metric = options.metric or ("outcome" if options.match else case.default_metric)
    if options.match and metric != "outcome":
        raise BadInput(f"--match picks a failure, so it does not go with --metric {metric}.")
    if metric == "leak" and case.command:
        raise BadInput("--metric leak calls a script again and again, so it takes no command.")
    if metric not in ("outcome", "output"):
        options.require_a_measurable_threshold()
    return lab.jobs.only_job(case, metric)


def _within_reach(lab: Lab, job: Job, ends: Sequence[Release]) -> list[Release]:
    """Releases older than any that has a wheel are no boundary, unless the user named one."""
    releases: Sequence[Release] = lab.catalog(job.device).releases
    if any(end.is_nightly for end in ends):
        releases = nightlies.with_nightlies(releases, lab.sources(job.device).nightlies, ends)
    start = next((n for n, r in enumerate(releases) if r.builds or r in ends), len(releases) - 1)
    return list(releases[start:])


def _missing(lab: Lab, job: Job, *, ends_given: bool) -> list[str]:
    """What this host lacks to look for the failure at all, each with what would supply it."""
    case, missing = job.case, []
    if reason := obstacle(job):
        needs = f" The script needs CUDA at line {case.cuda_line}." if case.cuda_line else ""
        if job.device == "cpu":
            return [f"{needs.strip()} Use --device cuda, or change that line."]
        missing.append(f"T{reason[1:]}: run this on one that has, with its driver.{needs}")
    reported = [parse_release(text) for text in case.settings.reported.bad]
    if reported and job.metric == "outcome" and not ends_given:
        catalog = lab.catalog(job.device)
        absent = [r for r in catalog.releases if r.version in reported and not r.builds]
        if len(absent) == len(reported):
            missing.append(
                f"There is no wheel here for {' or '.join(map(str, absent))}, where it is reported:"
                f" {absent[0].absence}. PyTorch's own index has them (`sources` in matrix.yaml),"
                " for GPUs up to the V100; --good searches the newer releases instead."
            )
    return missing


def _without_the_means(lab: Lab, job: Job, missing: list[str], command: str) -> Verdict:
    """Say so at once, then show what can be measured: a case's CPU control on a few releases."""
    case, cells, notes = job.case, [], [*missing]
    if case.settings.reported.bad and "cpu" in case.devices and not case.cuda_line:
        for line in (*missing, f"Reported, not measured: {case.settings.reported}."):
            lab.progress.say(line)
        releases = [release for release in lab.catalog().releases if release.builds]
        few = sorted({0, len(releases) // 2, len(releases) - 1})
        row = Row(lab, replace(job, device="cpu"), releases)
        row.prepare(few)
        list(row.history.sweep(few))
        cells = row.cells()
        notes.append(
            "The cells are the CPU control, which says nothing about the reported failure."
        )
    return _verdict(job, _inconclusive(job, notes, command), cells)


def _inconclusive(job: Job, reasons: list[str], command: str) -> Finding:
    return Finding(
        case=job.case.name,
        variant=job.case.variant,
        device=job.device,
        metric=job.metric,
        status="inconclusive",
        summary=reasons[0],
        notes=tuple(reasons[1:]),
        command=command,
    )


def _verdict(
    job: Job,
    finding: Finding,
    cells: Sequence[Cell],
    stack: str = "",
    backtrace: str = "",
    support: Support | None = None,
) -> Verdict:
    return Verdict(
        **dict(finding),
        date=latest_date(cells),
        about=job.case.info,
        script=job.case.source,
        edits=job.case.edits,
        stack=stack,
        backtrace=backtrace,
        support=(support,) if support and support.supported else (),
        cells=tuple(cells),
    )
