"""The releases that a run can use, in version order, and the names that the user gave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from packaging.version import Version

from torchwhen.common.errors import BadInput, TorchwhenError
from torchwhen.common.files import relative_name
from torchwhen.model.release import Release
from torchwhen.model.spec import find_release, parse_spec, split_spec


@dataclass(frozen=True)
class Catalog:
    published: tuple[Release, ...]
    problems: tuple[str, ...]  # sources that could not be read
    named: Mapping[str, Release] = field(default_factory=dict)  # nightlies, candidates and paths
    unmet: Mapping[str, TorchwhenError] = field(default_factory=dict)  # such names with no build

    @property
    def releases(self) -> tuple[Release, ...]:
        return tuple(sorted({*self.published, *self.named.values()}, key=lambda r: r.version))

    @property
    def versions(self) -> list[Version]:
        return [release.version for release in self.published]

    @property
    def notes(self) -> list[str]:
        """What a result should say about its releases."""
        own = (f"{r} is {relative_name(r.path)}." for r in self.releases if r.path)
        return [*(f"{problem}." for problem in self.problems), *own]

    def without_builds(self, reason: str) -> Catalog:
        bare = {r: replace(r, builds=(), absence=reason) for r in self.releases}
        named = {name: bare[release] for name, release in self.named.items()}
        return replace(self, published=tuple(map(bare.__getitem__, self.published)), named=named)

    def find(self, text: str) -> Release:
        if error := self.unmet.get(text.strip()):
            raise error
        if release := self.named.get(text.strip()):
            return release
        return self.published[self.versions.index(find_release(text, self.versions))]

    def select(self, spec: str) -> list[Release]:
        chosen = set(parse_spec(spec)(self.versions))
        chosen |= {self.find(name).version for name in split_spec(spec)[1]}
        if not chosen:
            first, last = self.published[0], self.published[-1]
            raise BadInput(f"No release matches {spec}; they run from {first} to {last}.")
        return [release for release in self.releases if release.version in chosen]
