"""`bisect`: one case, to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from torchwhen.cases.case import Case
from torchwhen.errors import BadInput, Unavailable
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.release import Release, parse_release
from torchwhen.results import Cell, Finding, Verdict, latest_date
from torchwhen.running.executor import obstacle
from torchwhen.running.job import Job
from torchwhen.search.failures import search_failure
from torchwhen.search.outputs import search_output
from torchwhen.search.question import Question
from torchwhen.workflows.evidence import stacks
from torchwhen.workflows.findings import make_finding, tolerance
from torchwhen.workflows.lab import Lab
from torchwhen.workflows.measuring import Measuring
from torchwhen.workflows.row import Row


def bisect_case(lab: Lab, case: Case, good: str | None, bad: str | None) -> Verdict:
    job = _job(lab, case)
    ends = [word for pair in (("--good", good), ("--bad", bad)) if pair[1] for word in pair]
    command = lab.options.command(job, *map(str, ends))
    lab.show_made_script(case)
    try:
        if missing := _missing(lab, job, ends_given=bool(ends)):
            return _without_the_means(lab, job, missing, command)
        catalog = lab.catalog(job.device)
    except Unavailable as error:
        return _verdict(job, _inconclusive(job, [str(error)], command), ())
    given = [None if end is None else catalog.find(end) for end in (good, bad)]
    if given[0] and given[0] == given[1]:
        raise BadInput(f"--good and --bad are the same release, {given[0]}.")
    row = Row(lab, job, _within_reach(catalog, given))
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
    holds = None
    if job.metric == "outcome":
        answer = search_failure(row.history, question)
    elif job.metric == "output":
        answer = search_output(row.history, question, tolerance(row))
    else:
        measuring = Measuring(row, job.metric)
        answer, holds = measuring.search(question), measuring.holds
    finding = make_finding(row, answer, job.metric, command, holds)
    first, last = question.span(len(row.releases))
    out_of_reach = [str(release) for release in catalog.releases if release not in row.releases]
    notes = [f"{problem}." for problem in catalog.problems]
    if out_of_reach and question.good is None:
        notes.append(f"No wheel could be had for {', '.join(out_of_reach)}.")
    not_run = [name for name in row.history.names[first : last + 1] if name in finding.not_run]
    finding = finding.model_copy(
        update={"notes": (*finding.notes, *notes), "not_run": tuple(not_run)}
    )
    return _verdict(job, finding, row.cells(answer.followed), *stacks(row, answer))


def _job(lab: Lab, case: Case) -> Job:
    options = lab.options
    case, device = options.one_case(case)
    metric = options.metric or ("outcome" if options.match else case.default_metric)
    if options.match and metric != "outcome":
        raise BadInput(f"--match picks a failure, so it does not go with --metric {metric}.")
    if metric not in ("outcome", "output"):
        options.require_a_measurable_threshold()
    return options.job(lab.config, case, device, metric)


def _within_reach(catalog: Catalog, given: Sequence[Release | None]) -> list[Release]:
    """Releases older than any that has a wheel are no boundary, unless the user named one."""
    releases = catalog.releases
    start = next(n for n, release in enumerate(releases) if release.builds or release in given)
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
            variant = ", with --cuda naming a variant such as cu90" * (job.device == "cuda")
            missing.append(
                f"There is no wheel here for {' or '.join(map(str, absent))}, where it is reported:"
                f" {absent[0].absence}. PyTorch's own index has them (`sources` in matrix.yaml"
                f"{variant}); --good searches the newer releases instead."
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
    job: Job, finding: Finding, cells: Sequence[Cell], stack: str = "", backtrace: str = ""
) -> Verdict:
    return Verdict(
        **dict(finding),
        date=latest_date(cells),
        about=job.case.info,
        script=job.case.source,
        edits=job.case.edits,
        stack=stack,
        backtrace=backtrace,
        cells=tuple(cells),
    )
