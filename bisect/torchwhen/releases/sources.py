"""Discover releases, candidates and nightlies on PyTorch's index and on PyPI."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchwhen.common.errors import BadInput, TorchwhenError, Unavailable
from torchwhen.model.config import Config
from torchwhen.model.release import Build, Index, Release
from torchwhen.model.results import Device
from torchwhen.model.spec import CANDIDATE, NIGHTLY, is_unpublished
from torchwhen.releases import cuda, mirrors, own
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.index import Listing, Page, forget, list_page

SOURCE_NAMES = {"pytorch": "PyTorch's own index", "pypi": "PyPI", "own": "your own build"}
_PYTORCH_INDEX = "https://download.pytorch.org/whl"


def package_index(config: Config) -> str:
    """Where torch's dependencies come from."""
    address = config.sources.get("pypi", "auto")
    return mirrors.pypi_index() if address == "auto" else address.rstrip("/")


class Sources:
    """The builds for one device."""

    def __init__(
        self,
        config: Config,
        folder: Path,
        device: Device,
        *,
        only: Index | None,
        variant: str | None,
        gpu: cuda.Gpu | None,
        offline: bool,
    ) -> None:
        if only and only not in config.sources:
            raise BadInput(f"--source {only} is not among the sources in matrix.yaml.")
        self._config, self._folder, self._offline = config, folder, offline
        self._names = [name for name in config.sources if only in (None, name)]
        self._variant, self._gpu = ("cpu", None) if device == "cpu" else (variant, gpu)
        self._read: dict[Page, Listing] = {}

    def catalog(self, names: Sequence[str]) -> Catalog:
        """With those of `names` that are not published releases."""
        published = self._published
        named: dict[str, Release] = {}
        unmet: dict[str, TorchwhenError] = {}
        for name in filter(is_unpublished, dict.fromkeys(map(str.strip, names))):
            try:
                named[name] = self._unpublished(name, list(named.values()))
            except TorchwhenError as error:  # one device may have what another lacks
                unmet[name] = error
        return replace(published, named=named, unmet=unmet)

    @functools.cached_property
    def nightlies(self) -> list[Release]:
        if "pytorch" not in self._names or self._problems_of("pytorch"):
            return []
        builds = self._builds("pytorch", "nightly/")
        return self._releases(build for build in builds if build.release.is_devrelease)

    def every_build(self) -> list[Build]:
        with ThreadPoolExecutor() as pool:
            listed = pool.map(self._builds, self._names)
        return [build for builds in listed for build in builds if not build.release.is_prerelease]

    @functools.cached_property
    def _published(self) -> Catalog:
        releases = {release.version: release for release in self._releases(self.every_build())}
        problems = [problem for name in self._names for problem in self._problems_of(name)]
        if not releases:
            for page in self._read:
                forget(page, self._folder)  # with nothing to work from, ask again next time
            why = "; ".join(problems) or "no source lists a torch wheel for this platform"
            raise Unavailable(f"No torch release can be had: {why}.")
        absence = "; ".join(["no reachable source has a wheel for this platform", *problems])
        if "pytorch" not in self._names:
            absence += "; PyTorch's own index was not asked"
        absent = {v: Release(v, (), absence) for v in map(Version, self._config.always_listed)}
        return Catalog(tuple(r for _, r in sorted((absent | releases).items())), tuple(problems))

    def _unpublished(self, name: str, others: list[Release]) -> Release:
        if day := NIGHTLY.fullmatch(name):
            return self._nightly("".join(filter(None, day.groups())).replace("-", ""))
        return self._candidate(name) if CANDIDATE.fullmatch(name) else own.release_at(name, others)

    def _nightly(self, day: str) -> Release:
        known = self.nightlies
        if not known:
            raise Unavailable(f"No nightly can be had: {self._why_none('nightly/')}.")
        if not day:
            return known[-1]
        by_day = {str(release.version.dev): release for release in known}
        if day not in by_day:
            nearest = [d for d in by_day if d < day][-1:] + [d for d in by_day if d > day][:1]
            raise BadInput(
                f"The index has no nightly of {day}; nearest: {' and '.join(nearest)}."
                " It keeps about 60 days."
            )
        return by_day[day]

    def _candidate(self, name: str) -> Release:
        builds = self._builds("pytorch", "test/") if "pytorch" in self._names else []
        published = self._published.versions
        coming = [r for r in self._releases(builds) if r.version not in published]
        coming = [r for r in coming if r.version.release[:2] >= published[-1].release[:2]]
        named = [r if r.version.pre else replace(r, version=Version(f"{r}+rc")) for r in coming]
        if fitting := [r for r in named if name.lower() in ("rc", str(r))]:
            return fitting[-1]
        now = f"the index has {named[-1]}" if named else self._why_none("test/")
        raise Unavailable(
            f"There is no release candidate{'' if name == 'rc' else ' ' + name}: {now}."
        )

    def _why_none(self, channel: str) -> str:
        if "pytorch" not in self._names:
            return "only PyTorch's own index has them, and it is not among the sources"
        problems = self._problems_of("pytorch") or self._problems_of("pytorch", channel)
        return problems[0] if problems else "the index lists none for this platform now"

    def _releases(self, builds: Iterable[Build]) -> list[Release]:
        grouped: dict[Version, list[Build]] = defaultdict(list)
        for build in builds:
            grouped[build.release].append(build)
        if self._variant == "cpu":
            return [Release(v, tuple(grouped[v])) for v in sorted(grouped)]
        return [
            Release(v, *cuda.choose(grouped[v], self._gpu, self._variant)) for v in sorted(grouped)
        ]

    def _builds(self, source: Index, channel: str = "") -> list[Build]:
        pages = self._pages(source, channel, self._variant)
        listings = self._list(pages)
        if source == "pytorch" and not self._variant and listings[0].absent:
            listings += self._list(
                [p for v in cuda.VARIANTS for p in self._pages(source, channel, v)]
            )
        # A wheel on two pages is taken from the first, which has its hash.
        builds = {b.url: b for listing in listings[::-1] for b in listing.builds if self._suits(b)}
        # The last file of a release is its latest upload: a .post, or a higher build tag.
        return sorted(builds.values(), key=lambda build: build.filename, reverse=True)

    def _suits(self, build: Build) -> bool:
        if build.variant is None:
            return True
        # Such as +cpu.cxx11.abi and +cu117.with.pypi.cudnn, which lie beside the usual wheel.
        if build.version.local not in (None, build.variant):
            return False
        return build.variant == "cpu" if self._variant == "cpu" else cuda.is_variant(build.variant)

    def _pages(self, source: Index, channel: str, variant: str | None) -> list[Page]:
        if source == "pypi":
            return [Page(source, package_index(self._config), "torch/")]
        address = self._config.sources["pytorch"]
        root = _PYTORCH_INDEX if address == "auto" else address.rstrip("/")
        folder = f"{variant}/" if variant else ""
        # The flat page is the documented one for the oldest releases.
        paths = ["torch/"] if channel else ["torch/", "torch_stable.html"]
        return [Page(source, root, folder + path, channel) for path in paths]

    def _list(self, pages: Sequence[Page]) -> list[Listing]:
        def read(page: Page) -> Listing:
            if page not in self._read:
                self._read[page] = list_page(page, self._folder, offline=self._offline)
            return self._read[page]

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(read, pages))

    def _problems_of(self, source: Index, channel: str = "") -> list[str]:
        """A page that is absent is a problem only if no other page of the source had wheels."""
        self._builds(source, channel)
        read = [
            v for p, v in list(self._read.items()) if (p.source, p.channel) == (source, channel)
        ]
        has_wheels = any(listing.builds for listing in read)
        problems = sorted(
            each.problem for each in read if each.problem and not (each.absent and has_wheels)
        )
        return [f"{SOURCE_NAMES[source]} could not be reached ({why})" for why in problems[:1]]
