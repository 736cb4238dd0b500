"""`matrix`: cases by releases by devices, with each change bisected."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.analysis.findings import in_table
from torchwhen.analysis.merging import merge_shards
from torchwhen.analysis.row import Row
from torchwhen.analysis.shards import Part, parse_shard, run_shard, shard_releases
from torchwhen.analysis.sweep import Sweep, require_few_enough
from torchwhen.attempts.cluster.client import on_cluster
from torchwhen.common.errors import BadInput
from torchwhen.common.text import plural, suggestion
from torchwhen.model.case import Case
from torchwhen.model.metrics import METRICS
from torchwhen.model.release import Release, parse_release
from torchwhen.model.results import Device, Matrix, now
from torchwhen.report.news import read_baseline, with_news
from torchwhen.running import host
from torchwhen.workflows.session import Session


def run_matrix(
    session: Session, cases: Sequence[Case], spec: str | None, *, bisect: bool
) -> Matrix:
    session.options.require_a_measurable_threshold()
    part = None if session.options.shard is None else parse_shard(session.options.shard)
    baseline = read_baseline(session.options.baseline, session.progress)
    if (address := session.options.scheduler) is None:
        return with_news(_run(session, cases, spec, part, bisect=bisect), baseline)
    with on_cluster(address, session.options, session.config, cases, session.progress) as lab:
        remote = replace(session, lab=lab)
        matrix = lab.until_done(lambda: _run(remote, cases, spec, part, bisect=bisect))
    hosts = sorted({cell.setup.host for cell in matrix.cells if cell.setup})
    return with_news(matrix.having(host="; ".join(hosts) or matrix.host), baseline)


def _run(
    session: Session, cases: Sequence[Case], spec: str | None, part: Part | None, *, bisect: bool
) -> Matrix:
    usual = cases[0].devices if cases[0].command else session.config.devices
    devices = session.options.device or usual
    versions = _versions(session, cases, spec, devices)
    sweep = Sweep(session.lab, _rows(session, cases, devices, versions), versions)
    for case in cases:
        session.show_made_script(case)
    empty = _empty(session, sweep, devices)
    if not part:
        return in_table(empty, sweep.search(bisect=bisect))
    count = plural(len(shard_releases(versions, part)), "release")
    session.progress.say(f"Shard {part} has {count} of {len(versions)}.")
    shard = run_shard(sweep, part, session.options, session.config, bisect=bisect)
    shard = shard.having(notes=empty.notes)
    return merge_shards([empty.having(shard=shard)]).having(shard=shard)


def _empty(session: Session, sweep: Sweep, devices: tuple[Device, ...]) -> Matrix:
    notes = (note for device in devices for note in session.catalogs.of(device).notes)
    return Matrix(
        date=now(),
        host=host.description(),
        releases=tuple(map(str, sweep.versions)),
        devices=devices,
        cases=tuple({row.job.case.name: row.job.case.info for row in sweep.rows}.values()),
        findings=(),
        notes=tuple(dict.fromkeys(notes)),
        cells=(),
    )


def _rows(
    session: Session, cases: Sequence[Case], devices: Sequence[Device], versions: Sequence[Version]
) -> dict[Row, list[Row]]:
    """Each row with its controls."""
    variants = _variants(cases, session.options.variant)
    require_few_enough(len(variants), len(versions))
    insists = cases[0].command or len(session.options.device) == 1
    rows = [
        _row(session, variant, device, versions)
        for variant in variants
        for device in devices
        if device in variant.devices or insists
    ]
    if not rows:
        raise BadInput(f"None of these cases runs on {' or '.join(devices)}.")
    return {row: [] if session.options.variant else _controls(session, row) for row in rows}


def _controls(session: Session, row: Row) -> list[Row]:
    case, device = row.job.case, row.job.device
    controls = (name for name, variant in case.settings.variants.items() if variant.control)
    jobs = (session.jobs.job(case.with_variant(name), device) for name in controls)
    return [session.row(job, row.releases) for job in jobs]


def _versions(
    session: Session, cases: Sequence[Case], spec: str | None, devices: Sequence[Device]
) -> list[Version]:
    catalog = session.catalogs.of("cpu" if "cpu" in devices else "cuda")
    chosen = {release.version for release in catalog.select(spec or session.config.releases)}
    if spec is None and session.config.releases == "minors":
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


def _row(session: Session, case: Case, device: Device, versions: Sequence[Version]) -> Row:
    """With the releases between the chosen ones, for bisecting."""
    known = {release.version: release for release in session.catalogs.of(device).releases}
    absent = {v: Release(v, (), f"there is no {device} build of it") for v in versions}
    releases = [r for v, r in sorted((absent | known).items()) if versions[0] <= v <= versions[-1]]
    metric = case.default_metric if METRICS[case.default_metric].repeats_the_script else "outcome"
    return session.row(session.jobs.job(case, device, metric), releases)
