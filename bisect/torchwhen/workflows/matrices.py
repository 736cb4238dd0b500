"""`matrix`: cases by releases by devices, with each change bisected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.analysis.findings import Found, in_table, make_finding
from torchwhen.analysis.measuring import Measuring
from torchwhen.analysis.row import Row
from torchwhen.analysis.suite_searches import search_grid
from torchwhen.attempts.cluster.lab import ClusterLab, on_cluster
from torchwhen.common.errors import BadInput
from torchwhen.common.text import plural, suggestion
from torchwhen.model.case import Case
from torchwhen.model.metrics import MetricName
from torchwhen.model.release import Release, parse_release
from torchwhen.model.results import Device, Finding, Matrix, Shard, ShardRow, now
from torchwhen.report.commands import command_for
from torchwhen.report.news import read_baseline, with_news
from torchwhen.running import host
from torchwhen.search.rows import run_open_ends, search_row
from torchwhen.workflows.lab import Lab
from torchwhen.workflows.merging import merge_shards
from torchwhen.workflows.shards import Part, fingerprints, parse_shard, record_row, shard_releases

MAX_CELLS = 300_000
_KERNEL_METRICS: tuple[MetricName, ...] = ("time", "memory")


def run_matrix(lab: Lab, cases: Sequence[Case], spec: str | None, *, bisect: bool) -> Matrix:
    lab.options.require_a_measurable_threshold()
    part = None if lab.options.shard is None else parse_shard(lab.options.shard)
    baseline = read_baseline(lab.options.baseline, lab.progress)
    if lab.options.scheduler is None:
        return with_news(_run(lab, cases, spec, part, bisect=bisect), baseline)
    with on_cluster(lab, lab.options.scheduler, cases) as cluster:
        matrix = cluster.until_done(lambda: _run(cluster, cases, spec, part, bisect=bisect))
    hosts = sorted({cell.setup.host for cell in matrix.cells if cell.setup})
    return with_news(matrix.model_copy(update={"host": "; ".join(hosts) or matrix.host}), baseline)


def _run(
    lab: Lab, cases: Sequence[Case], spec: str | None, part: Part | None, *, bisect: bool
) -> Matrix:
    is_command = any(case.command for case in cases)
    devices = lab.options.device or (cases[0].devices if is_command else lab.config.devices)
    versions = _versions(lab, cases, spec, devices)
    variants = _variants(cases, lab.options.variant)
    _require_few_enough(len(variants), len(versions))
    rows = [
        _row(lab, variant, device, versions)
        for variant in variants
        for device in devices
        if device in variant.devices or is_command or (len(devices) == 1 and lab.options.device)
    ]
    if not rows:
        raise BadInput(f"None of these cases runs on {' or '.join(devices)}.")
    for case in cases:
        lab.show_made_script(case)
    notes = (note for device in devices for note in lab.catalog(device).notes)
    empty = Matrix(
        date=now(),
        host=host.description(),
        releases=tuple(map(str, versions)),
        devices=devices,
        cases=tuple({row.job.case.name: row.job.case.info for row in rows}.values()),
        findings=(),
        notes=tuple(dict.fromkeys(notes)),
        cells=(),
    )
    if part:
        shard = _run_shard(lab, rows, versions, part, empty.notes, bisect=bisect)
        alone = merge_shards([empty.model_copy(update={"shard": shard})])
        return alone.model_copy(update={"shard": shard})
    controls = _run_grid(lab, rows, versions)

    def search(row: Row) -> Found:
        if is_command:
            return search_grid(row, _command(row, "outcome"), empty.releases, bisect=bisect)
        findings = [*_outcomes(row, bisect=bisect), *_steps(row, bisect=bisect)]
        return Found(findings, [cell for each in (row, *controls[row]) for cell in each.cells()])

    return in_table(empty, _each(lab, search, rows))


def _run_shard(
    lab: Lab,
    whole_rows: Sequence[Row],
    versions: Sequence[Version],
    part: Part,
    notes: tuple[str, ...],
    *,
    bisect: bool,
) -> Shard:
    """With the next shard's first release, so that no change falls between two shards."""
    own = shard_releases(versions, part)
    lab.progress.say(f"Shard {part} has {plural(len(own), 'release')} of {len(versions)}.")
    later = [version for version in versions if own and bisect and version > own[-1]]
    grid = [*own, *later[:1]]
    for row in (row for row in whole_rows if row.job.case.command):
        # Its tests are compared between neighbours that ran.
        while later[1:] and not lab.attempt(row.job, row.release(later.pop(0))).ran:
            grid.append(later[0])
    rows = [
        Row(lab, row.job, [r for r in row.releases if grid and grid[0] <= r.version <= grid[-1]])
        for row in whole_rows
    ]
    controls = _run_grid(lab, rows, grid)
    wholes = dict(zip(rows, whole_rows, strict=True))

    def search(row: Row) -> ShardRow:
        if grid and row.job.case.command:
            search_grid(row, "", list(map(str, grid)), bisect=bisect)
        elif grid and bisect:
            run_open_ends(row.history, older=own[0] > versions[0], newer=own[-1] < versions[-1])
            _outcomes(row, bisect=True)  # for its attempts, from which the merge concludes
        searched = [len(seen) for seen in row.history.attempts]
        steps = tuple(_steps(row, bisect=bisect))
        command = _command(row, "outcome")
        return record_row(row, wholes[row], command, searched, steps, controls[row])

    return Shard(
        index=part.index,
        count=part.count,
        fingerprints=fingerprints(lab, whole_rows),
        bisect=bisect,
        threshold=lab.options.threshold,
        notes=notes,
        rows=tuple(_each(lab, search, rows)),
    )


def _require_few_enough(rows: int, releases: int) -> None:
    if rows * releases > MAX_CELLS:
        raise BadInput(
            f"{rows} rows on {releases} releases are over the limit of {MAX_CELLS} cells for a"
            " device. Choose fewer of either."
        )


def _versions(
    lab: Lab, cases: Sequence[Case], spec: str | None, devices: Sequence[Device]
) -> list[Version]:
    catalog = lab.catalog("cpu" if "cpu" in devices else "cuda")
    chosen = {release.version for release in catalog.select(spec or lab.config.releases)}
    if spec is None and lab.config.releases == "minors":
        reports = [case.settings.reported for case in cases]
        named = {parse_release(text) for r in reports for text in (*r.good, *r.bad, *r.fixed)}
        chosen |= {version for version in catalog.versions if version in named}
    return sorted(chosen)


def _variants(cases: Sequence[Case], name: str | None) -> list[Case]:
    if name is None:
        return list(cases)
    if name == "all":
        return [case.with_variant(v) for case in cases for v in (None, *case.settings.variants)]
    if having := [case.with_variant(name) for case in cases if name in case.settings.variants]:
        return having
    known = [variant for case in cases for variant in case.settings.variants]
    raise BadInput(f"None of these cases has a variant {name}.{suggestion(name, known)}")


def _row(lab: Lab, case: Case, device: Device, versions: Sequence[Version]) -> Row:
    """With the releases between the chosen ones, for bisecting."""
    known = {release.version: release for release in lab.catalog(device).releases}
    absent = {v: Release(v, (), f"there is no {device} build of it") for v in versions}
    releases = [r for v, r in sorted((absent | known).items()) if versions[0] <= v <= versions[-1]]
    metric: MetricName = "leak" if case.default_metric == "leak" else "outcome"
    return Row(lab, lab.jobs.job(case, device, metric), releases)


def _controls(row: Row) -> list[Row]:
    lab, case = row.lab, row.job.case
    names = [name for name, variant in case.settings.variants.items() if variant.control]
    jobs = (
        lab.jobs.job(case.with_variant(name), row.job.device, "outcome")
        for name in (names if lab.options.variant is None else ())
    )
    return [Row(lab, job, row.releases) for job in jobs]


def _each[T](lab: Lab, work: Callable[[Row], T], rows: Sequence[Row]) -> list[T]:
    return lab.side_by_side(work, rows) if isinstance(lab, ClusterLab) else list(map(work, rows))


def _run_grid(lab: Lab, rows: Sequence[Row], versions: Sequence[Version]) -> dict[Row, list[Row]]:
    """Returns each row's controls."""
    controls = {row: _controls(row) for row in rows}
    if isinstance(lab, ClusterLab):
        lab.run_first_attempts([(row.job, row.release(v)) for v in versions for row in rows])
    for done, version in enumerate(versions):
        _run_release(lab, controls, version, versions[done + 1 :])
        for row in (row for row in rows if row.job.case.pytest_at):
            attempt = row.history.first(row.history.names.index(str(version)))
            _require_few_enough(len(attempt.tests), len(versions))
    return controls


def _run_release(
    lab: Lab, controls: dict[Row, list[Row]], version: Version, coming: Sequence[Version]
) -> None:
    """Every row's cell on one release, so that its environment is needed only once."""
    due = [(row.job, row.release(version)) for row in controls]
    due = [run for run in due if lab.needs_running(*run)]
    if due:
        lab.progress.say(
            f"torch {version}: {plural(len(due), 'cell')}, {len(coming)} releases to go"
        )
        lead = next(row for row in controls if row.job is due[0][0])
        with lab.scheduler.crowd() as pool:
            # The next download goes beside the ordinary cells, and ends before any timing starts.
            ahead = [(lead.job, lead.release(following)) for following in coming[:1]]
            tasks = [
                pool.submit(lab.executor.prepare, *run) for run in ahead if lab.needs_running(*run)
            ]
            shared = (run for run in due if not run[0].runs_alone)
            tasks += [pool.submit(lab.attempt_in_a_crowd, *run) for run in shared]
            for task in tasks:
                task.result()
    for row, its_controls in controls.items():
        position = row.releases.index(row.release(version))
        attempt = row.history.first(position)
        for control in its_controls if attempt.failed and not attempt.lacks else ():
            control.history.first(position)


def _outcomes(row: Row, *, bisect: bool) -> list[Finding]:
    answers = search_row(row.history, bisect=bisect)
    return [make_finding(row, answer, "outcome", _command(row, "outcome")) for answer in answers]


def _steps(row: Row, *, bisect: bool) -> Iterator[Finding]:
    job = row.job
    ran = any(attempt.ran for seen in row.history.attempts for attempt in seen)
    if not (bisect and job.case.kernel and ran):
        return
    for metric in (*_KERNEL_METRICS, "leak") if job.metric == "leak" else _KERNEL_METRICS:
        measuring = Measuring(row, metric, in_matrix=True)
        answer = measuring.follow_up()
        yield make_finding(row, answer, metric, _command(row, metric), measuring.holds)


def _command(row: Row, metric: MetricName) -> str:
    return command_for(row.lab.options, replace(row.job, metric=metric))
