"""A release, and the wheels that it comes as."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

Index = Literal["pytorch", "pypi"]
Source = Literal[Index, "own"]  # where a wheel comes from: an index, or the user's own build
Python = tuple[int, int]
OLDEST_PYTHON: Python = (3, 6)
_PYTHONS = [(3, minor) for minor in range(OLDEST_PYTHON[1], 20)]


@dataclass(frozen=True)
class Installation:
    """An interpreter of the user's own, with torch already in it."""

    executable: str  # the base interpreter, outside any virtual environment
    python: str
    sites: tuple[str, ...]
    torch_folder: str
    packages: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Build:
    """One wheel of a release."""

    source: Source
    filename: str
    url: str
    sha256: str | None
    variant: str | None = None  # the folder on PyTorch's index: cpu, cu118
    index: str = ""  # that folder's address, which also has the packages built for this wheel
    stamp: str = ""  # for a file with no hash that may be replaced: when it was listed
    installed: Installation | None = None

    @functools.cached_property
    def version(self) -> Version:
        return parse_wheel_filename(self.filename)[1]

    @functools.cached_property
    def release(self) -> Version:
        return release_of(self.version)

    @property
    def identity(self) -> tuple[str | None, ...]:
        """The same behind every mirror. Old CPU and CUDA wheels differ only by their folder."""
        return (self.filename, self.variant, self.sha256 or self.stamp or None)

    @functools.cached_property
    def pythons(self) -> list[Python]:
        """The Pythons that can install it on this host."""
        if self.installed:
            return [parse_python(self.installed.python)]
        wheel_tags = parse_wheel_filename(self.filename)[3]
        return [python for python in _PYTHONS if not wheel_tags.isdisjoint(_host_tags(python))]


@dataclass(frozen=True)
class Release:
    version: Version  # a candidate's ends in +rc, and that of the user's own build in +own
    builds: tuple[Build, ...]  # best first
    absence: str = ""  # why there are none
    path: str = ""  # of the user's own wheel or interpreter, as it was typed

    def __str__(self) -> str:
        return str(self.version)

    @property
    def is_nightly(self) -> bool:
        return self.version.is_devrelease and not self.version.local

    @property
    def is_tagged(self) -> bool:
        return is_tagged(self.version)

    @functools.cached_property
    def pythons(self) -> list[Python]:
        return sorted({python for build in self.builds for python in build.pythons})


def release_of(version: Version) -> Version:
    """1.0.1.post2 and 1.0.1+cpu are builds of 1.0.1, and 1.13 is 1.13.0."""
    numbers = ".".join(map(str, (*version.release, 0, 0)[:3]))
    pre = "".join(map(str, version.pre or ()))
    return Version(numbers + pre + ("" if version.dev is None else f".dev{version.dev}"))


def parse_release(text: str) -> Version | None:
    """A release as people write it: v1.13, 2.1.1+cpu, torch==2.0.1, PyTorch 1.4."""
    bare = re.sub(r"(?i)^(py)?torch[\s=-]*", "", text.strip())
    try:
        return release_of(Version(bare))
    except ValueError:
        return None


def python_name(python: Python) -> str:
    return f"{python[0]}.{python[1]}"


def parse_python(text: str) -> Python:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def is_tagged(version: Version) -> bool:
    """Not a nightly, a candidate or the user's own build."""
    return not (version.is_prerelease or version.local)


def allowed_pythons(
    requires_python: str, oldest: Python, newest: Python = (3, 99)
) -> tuple[Python, Python] | None:
    """The oldest and the newest that fit, if any does."""
    allowed, minors = SpecifierSet(requires_python), range(oldest[1], newest[1] + 1)
    fit = [
        (3, minor) for minor in minors if f"3.{minor}.0" in allowed or f"3.{minor}.99" in allowed
    ]
    return (fit[0], fit[-1]) if fit else None


@functools.cache
def _host_tags(python: Python) -> frozenset[tags.Tag]:
    name = f"cp{python[0]}{python[1]}"
    abi = f"{name}m" if python < (3, 8) else name
    platforms = _host_platforms()
    exact = {tags.Tag(name, kind, platform) for kind in (abi, "none") for platform in platforms}
    return frozenset(exact | {tags.Tag("py3", "none", p) for p in (*platforms, "any")})


@functools.cache
def _host_platforms() -> tuple[str, ...]:
    return tuple(tags.platform_tags())
