"""`releases`: each release's Pythons, builds and source, and whether this host can run it."""

from collections import defaultdict

from packaging.version import Version

from torchwhen.envs.choosing import choose_python
from torchwhen.model.needs import Needs
from torchwhen.model.release import Build, Release, python_name
from torchwhen.releases import cuda
from torchwhen.running import host
from torchwhen.workflows.session import Session


def list_releases(session: Session, spec: str) -> list[dict[str, object]]:
    builds: dict[Version, set[str]] = defaultdict(set)
    for build in (
        *session.catalogs.sources("cpu").every_build(),
        *session.catalogs.sources("cuda").every_build(),
    ):
        builds[build.release].add(_variant(build))
    on_gpu = {release.version: release for release in session.catalogs.of("cuda").releases}
    rows: list[dict[str, object]] = []
    for release in session.catalogs.of().select(spec):
        python, chosen = _chosen(session, release)
        with_cuda = on_gpu.get(release.version) or Release(release.version, (), "no CUDA build")
        for_gpu = _chosen(session, with_cuda)[1] if host.gpu() else None
        no_gpu = with_cuda.absence if host.gpu() else host.LACKS_A_GPU
        variants = builds[release.version] | {_variant(build) for build in release.builds}
        rows.append(
            {
                "release": str(release),
                "python": python,
                "source": chosen and chosen.source,
                "pythons": [python_name(each) for each in release.pythons],
                "builds": sorted(variants, key=lambda name: (len(name), name)),
                "unavailable": release.absence or None,
                "cuda": for_gpu and _variant(for_gpu),
                "cuda_unavailable": no_gpu or None,
            }
        )
    return rows


def _chosen(session: Session, release: Release) -> tuple[str | None, Build | None]:
    if not release.builds:
        return None, None
    python = choose_python(release, Needs(), session.config.pythons)
    return python_name(python), next(b for b in release.builds if python in b.pythons)


def _variant(build: Build) -> str:
    return cuda.variant_of(build) or build.source
