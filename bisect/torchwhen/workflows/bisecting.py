"""`bisect`: one case, to a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchwhen.analysis import nightlies
from torchwhen.analysis.row import Row, Search
from torchwhen.analysis.unaided import failed_meanwhile, rows_to_try
from torchwhen.analysis.verdicts import Stopped, find_verdict, inconclusive, so_far
from torchwhen.cases.commands import command_for
from torchwhen.common.errors import BadInput, Unavailable
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.metrics import METRICS, MetricName
from torchwhen.model.release import Release, parse_release
from torchwhen.model.results import Verdict
from torchwhen.releases.catalog import Catalog
from torchwhen.running.executor import obstacle
from torchwhen.search.question import Question
from torchwhen.workflows.session import Session


def bisect_case(
    session: Session, case: Case, good: str | None, bad: str | None
) -> tuple[Search | None, Verdict]:
    """With the search that gave the verdict, if there was one."""
    job = _job(session, case)
    ends = [word for flag, end in (("--good", good), ("--bad", bad)) if end for word in (flag, end)]
    command = command_for(session.options, job, *ends)
    session.show_made_script(job.case)
    session.catalogs.include(filter(None, (good, bad)))
    try:
        if missing := _missing(session, job, ends_given=bool(ends)):
            return None, _without_the_means(session, job, missing).having(command=command)
        catalog = session.catalogs.of(job.device)
        given = [None if end is None else catalog.find(end) for end in (good, bad)]
    except Unavailable as error:
        return None, inconclusive(job, [str(error)]).having(command=command)
    row = session.row(job, _within_reach(session, job, list(filter(None, given))))
    question = _question(session, row, *given)
    done, verdict = _first_answer(session, case, row, question, command)
    if verdict.status == "found":
        command = command_for(session.options, done.row.job, *ends)
    notes = *verdict.notes, *_notes(catalog, row, question)
    return done, verdict.having(command=command, notes=notes)


def _first_answer(
    session: Session, case: Case, row: Row, question: Question, command: str
) -> tuple[Search, Verdict]:
    def following(metric: MetricName, number: str | None) -> Row:
        job = replace(session.jobs.only_job(case, metric), number=number)
        return session.row(job, row.releases)

    options, tried, current = session.options, [], row
    is_chosen = options.metric or options.match or case.settings.metric or case.settings.failure
    try:
        row.prepare(end for end in (question.good, question.bad) if end is not None)
        is_open = row.job.follows == "failure" and not is_chosen
        for current in rows_to_try(row, question, following) if is_open else [row]:
            if current is not row:
                session.progress.say(f"It passes, so its {current.job.metric} is followed.")
            tried.append(find_verdict(current, question))
            if is_open and failed_meanwhile(current, question):
                return find_verdict(current := row, question)
            if tried[-1][1].status == "found":
                return tried[-1]
    except KeyboardInterrupt:
        verdict = so_far(current).having(command=command)
        raise Stopped(session.redacted(verdict)) from None
    last, verdict = tried.pop()
    return last, verdict.having(notes=(*verdict.notes, *(each.summary for _, each in tried)))


def _question(session: Session, row: Row, good: Release | None, bad: Release | None) -> Question:
    if good and good == bad:
        raise BadInput(f"--good and --bad are the same release, {good}.")
    case = row.job.case

    def known(names: Sequence[str]) -> tuple[int, ...]:
        return tuple(row.positions(str(parse_release(name)) for name in names))

    return Question(
        good=row.releases.index(good) if good else None,
        bad=row.releases.index(bad) if bad else None,
        match=session.options.match,
        declared=case.settings.failure,
        hints=known((*case.claims.releases, *case.settings.reported.bad[:1])),
        suspect=next(iter(known(case.claims.bad)), None),
        claims=case.claims,
    )


def _notes(catalog: Catalog, row: Row, question: Question) -> Iterator[str]:
    yield from catalog.notes
    oldest = row.releases[0].version
    out_of_reach = [str(r) for r in catalog.published if r.version < oldest and not r.builds]
    if out_of_reach and question.good is None:
        yield f"No wheel could be had for {', '.join(out_of_reach)}."


def _job(session: Session, case: Case) -> Job:
    options = session.options
    usual = "outcome" if options.match else "number" if options.number else case.default_metric
    metric = options.metric or usual
    if metric not in ("number", "time") if options.number else metric == "number":
        raise BadInput("--number goes with --metric number, or with --metric time for a timing.")
    if options.match and METRICS[metric].follows != "failure":
        raise BadInput(f"--match picks a failure, so it does not go with --metric {metric}.")
    if METRICS[metric].repeats_the_script and case.command:
        raise BadInput(f"--metric {metric} repeats a script, so it takes no command.")
    if METRICS[metric].follows == "number":
        options.require_a_measurable_threshold()
    return session.jobs.only_job(case, metric)


def _within_reach(session: Session, job: Job, ends: Sequence[Release]) -> list[Release]:
    """Releases older than any that has a wheel are no boundary, unless the user named one."""
    releases: Sequence[Release] = session.catalogs.of(job.device).releases
    if any(end.is_nightly for end in ends):
        releases = nightlies.with_nightlies(
            releases, session.catalogs.sources(job.device).nightlies, ends
        )
    start = next((n for n, r in enumerate(releases) if r.builds or r in ends), len(releases) - 1)
    return list(releases[start:])


def _missing(session: Session, job: Job, *, ends_given: bool) -> list[str]:
    """What this host lacks to look for the failure at all, each with what would supply it."""
    case, missing = job.case, []
    if reason := obstacle(job):
        needs = f" The script needs CUDA at line {case.cuda_line}." if case.cuda_line else ""
        if job.device == "cpu":
            return [f"{needs.strip()} Use --device cuda, or change that line."]
        missing.append(f"T{reason[1:]}: run this on one that has, with its driver.{needs}")
    reported = [parse_release(text) for text in case.settings.reported.bad]
    if reported and job.follows == "failure" and not ends_given:
        catalog = session.catalogs.of(job.device)
        absent = [r for r in catalog.releases if r.version in reported and not r.builds]
        if len(absent) == len(reported):
            missing.append(
                f"There is no wheel here for {' or '.join(map(str, absent))}, where it is reported:"
                f" {absent[0].absence}. PyTorch's own index has them (`sources` in matrix.yaml),"
                " for GPUs up to the V100; --good searches the newer releases instead."
            )
    return missing


def _without_the_means(session: Session, job: Job, missing: list[str]) -> Verdict:
    """Say so at once, then show what can be measured: a case's CPU control on a few releases."""
    case, cells, notes = job.case, [], [*missing]
    if case.settings.reported.bad and "cpu" in case.devices and not case.cuda_line:
        for line in (*missing, f"Reported, not measured: {case.settings.reported}."):
            session.progress.say(line)
        releases = [release for release in session.catalogs.of().releases if release.builds]
        few = sorted({0, len(releases) // 2, len(releases) - 1})
        row = session.row(replace(job, device="cpu"), releases)
        row.prepare(few)
        list(row.history.sweep(few))
        cells = row.cells()
        notes.append(
            "The cells are the CPU control, which says nothing about the reported failure."
        )
    return inconclusive(job, notes, cells)
