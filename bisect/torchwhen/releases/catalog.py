"""Every release that the sources have, in version order."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchwhen.config import Config
from torchwhen.errors import BadInput, Unavailable
from torchwhen.releases import mirrors
from torchwhen.releases.index import Index, forget, list_index
from torchwhen.releases.release import Build, Release
from torchwhen.releases.spec import find_release, parse_spec

SOURCE_NAMES = {"pytorch": "PyTorch's own index", "pypi": "PyPI"}
_PYTORCH_INDEX = "https://download.pytorch.org/whl"


@dataclass(frozen=True)
class Catalog:
    releases: tuple[Release, ...]
    problems: tuple[str, ...]  # sources that could not be read

    @property
    def versions(self) -> list[Version]:
        return [release.version for release in self.releases]

    def find(self, text: str) -> Release:
        return self.releases[self.versions.index(find_release(text, self.versions))]

    def select(self, spec: str) -> list[Release]:
        chosen = set(parse_spec(spec)(self.versions))
        if not chosen:
            first, last = self.releases[0], self.releases[-1]
            raise BadInput(f"No release matches {spec}; they run from {first} to {last}.")
        return [release for release in self.releases if release.version in chosen]


def package_index(config: Config) -> str:
    """Where torch's dependencies come from."""
    address = config.sources.get("pypi", "auto")
    return mirrors.pypi_index() if address == "auto" else address.rstrip("/")


def discover(
    config: Config, folder: Path, *, source: str | None, variant: str | None, offline: bool
) -> Catalog:
    """`variant` is the folder to use on PyTorch's index; with None, that index is left out."""
    indexes = _indexes(config, source, variant)
    with ThreadPoolExecutor() as pool:
        listings = list(pool.map(lambda i: list_index(i, folder, offline=offline), indexes))
    problems = tuple(
        f"{SOURCE_NAMES[index.source]} could not be reached ({listing.problem})"
        for index, listing in zip(indexes, listings, strict=True)
        if listing.problem
    )
    builds: dict[Version, list[Build]] = defaultdict(list)
    for listing in listings:
        # The last file of a release is its latest upload: a .post, or a higher build tag.
        for build in sorted(listing.builds, key=lambda build: build.filename, reverse=True):
            if not build.release.is_prerelease:
                builds[build.release].append(build)
    if not builds:
        for index in indexes:
            forget(index, folder)  # with nothing to work from, the next run should ask again
        why = "; ".join(problems) or "no source lists a torch wheel for this platform"
        raise Unavailable(f"No torch release can be had: {why}.")
    absence = "; ".join(["no reachable source has a wheel for this platform", *problems])
    if "pytorch" not in (index.source for index in indexes):
        absence += "; PyTorch's own index was not asked"
    versions = sorted({*builds, *map(Version, config.always_listed)})
    releases = (Release(v, tuple(builds[v]), "" if builds[v] else absence) for v in versions)
    return Catalog(tuple(releases), problems)


def _indexes(config: Config, source: str | None, variant: str | None) -> list[Index]:
    if source and source not in config.sources:
        raise BadInput(f"--source {source} is not among the sources in matrix.yaml.")
    indexes = []
    for name, address in config.sources.items():
        if source not in (None, name):
            continue
        if name == "pypi":
            indexes.append(Index(name, f"{package_index(config)}/torch/"))
        elif variant:
            root = _PYTORCH_INDEX if address == "auto" else address.rstrip("/")
            indexes.append(Index(name, f"{root}/{variant}/torch/", variant))
    return indexes
