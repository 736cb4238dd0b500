"""Which CUDA build of a release runs on which GPU and driver.

The facts are from PyTorch's build scripts and RELEASE.md, and NVIDIA's release notes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwhen.model.release import Build

# Each variant's oldest Linux driver. From CUDA 11.1 on, a major version shares one.
_DRIVERS = {
    80: "375.26",
    90: "384.81",
    91: "390.46",
    92: "396.26",
    100: "410.48",
    101: "418.39",
    102: "440.33",
    110: "450.36.06",
    111: "450.80.02",
    120: "525.60.13",
    130: "580",
}
# From this variant on, in these releases: the architectures that it has code for, and whether it
# has PTX for later ones. The last row that fits counts.
_CODE = (
    (80, "", (35, 50, 60, 61), True),
    (90, "", (35, 50, 60, 70), True),
    (100, "", (35, 50, 60, 70, 75), True),
    (92, ">=1.6", (37, 50, 60, 70), False),
    (110, "", (37, 50, 60, 70, 75, 80), False),
    (111, "", (37, 50, 60, 70, 75, 80, 86), False),
    (118, "", (37, 50, 60, 70, 75, 80, 86, 90), False),
    (121, "", (50, 60, 70, 75, 80, 86, 90), False),
    (128, "", (75, 80, 86, 90, 100, 120), False),
    (128, ">=2.8,<2.11", (70, 75, 80, 86, 90, 100, 120), False),
    (130, "", (75, 80, 86, 90, 100, 120), False),
)
# The variant that PyPI has, from this release on.
_ON_PYPI = {
    "0": "cu90",
    "1.2": "cu100",
    "1.3": "cu101",
    "1.5": "cu102",
    "1.13": "cu117",
    "2.1": "cu121",
    "2.5": "cu124",
    "2.7": "cu126",
    "2.8": "cu128",
    "2.11": "cu130",
    "2.15": "cu132",
}
_KNOWN_UNTIL = Version("2.17")
# For an index with no page of all its variants.
_NUMBERS = (80, 90, 91, 92, 100, 101, 102, 110, 111, 113, 115, 116, 117, 118, 121, 124, 126, 128)
VARIANTS = tuple(f"cu{number}" for number in (*_NUMBERS, 129, 130, 132))
_NEWEST_ARCHITECTURE = 12


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: str
    architecture: int | None  # 86 for sm_86; old drivers do not say

    def __str__(self) -> str:
        return f"{self.name}, driver {self.driver}"


def is_variant(folder: str) -> bool:
    return bool(re.fullmatch(r"cu\d{2,3}", folder))


def variant_of(build: Build) -> str | None:
    """None where it is not known: the user's own build, or a release newer than these tables."""
    known = build.source == "pypi" and build.release < _KNOWN_UNTIL
    return _usual(build.release) if known else build.variant


def obstacle(variant: str, release: Version, gpu: Gpu) -> str | None:
    """Why a build cannot run on this GPU, as far as that is known without trying it."""
    number, base = int(variant[2:]), Version(release.base_version)
    driver = _DRIVERS[max((n for n in _DRIVERS if n <= number), default=min(_DRIVERS))]
    if Version(gpu.driver) < Version(driver):
        return f"{variant} needs driver {driver}"
    rows = [row for row in _CODE if row[0] <= number and base in SpecifierSet(row[1])]
    sm = gpu.architecture
    if sm is None or not rows or (number >= 130 and sm // 10 > _NEWEST_ARCHITECTURE):
        return None
    _, _, compiled, has_ptx = rows[-1]
    if number < 100 and sm == 75:
        return f"{variant} is unreliable on sm_75"
    if any(code // 10 == sm // 10 and code <= sm for code in compiled):
        return None
    if has_ptx and sm > max(compiled):
        return f"{variant} would compile for many minutes for sm_{sm}, and its cuDNN may fail"
    return f"{variant} has no code for sm_{sm}"


def choose(
    builds: Sequence[Build], gpu: Gpu | None, asked: str | None
) -> tuple[tuple[Build, ...], str]:
    """A release's builds that suit, best first, or else why none does.

    PyPI's variant is the one that most people run, so it comes first; then the newest.
    """
    release = builds[0].release
    usual = _usual(release)
    variants = {build: build.variant or usual for build in builds}
    known = sorted(set(variants.values()), key=lambda name: (name != usual, -int(name[2:])))
    if asked:
        fitting = tuple(build for build in builds if variant_of(build) == asked)
        return fitting, "" if fitting else f"it has no {asked} build, only {', '.join(known)}"
    reasons = {variant: gpu and obstacle(variant, release, gpu) for variant in known}
    usable = [build for build in builds if not reasons[variants[build]]]
    if usable:
        return tuple(sorted(usable, key=lambda build: known.index(variants[build]))), ""
    return (), f"no build of it suits this GPU ({gpu}): {'; '.join(map(str, reasons.values()))}"


def _usual(release: Version) -> str:
    base = Version(release.base_version)
    return [variant for first, variant in _ON_PYPI.items() if Version(first) <= base][-1]
