"""The packages that are built for one torch release, and work with no other."""

from collections.abc import Iterable, Iterator

from packaging.version import Version

from torchwhen.model.release import Build
from torchwhen.releases.index import exists

COMPANIONS = frozenset({"torchvision", "torchaudio"})
_ON_PYTORCHS_INDEX = COMPANIONS | {"triton", "pytorch-triton"}
_EARLY = {  # torch's minor release: torchvision's and torchaudio's
    (1, 0): ("0.2", "0.2"),
    (1, 1): ("0.3", "0.2"),
    (1, 2): ("0.4", "0.3"),
    (1, 3): ("0.4", "0.3"),
    (1, 4): ("0.5", "0.4"),
}
# From these torch releases on, a package works with every later torch too.
_UNTIED = {"torchvision": (2, 14), "torchaudio": (2, 11)}


def constraints(release: Version) -> Iterator[str]:
    """Most of them pin their torch, but a resolver would slide back to an old one that does not."""
    series = release.major, release.minor
    for name, untied in _UNTIED.items():
        paired = _paired(min(series, untied))[name]
        yield f"{name}>={paired}.dev0" if series > untied else f"{name}=={paired}.*"


def _paired(series: tuple[int, int]) -> dict[str, str]:
    major, minor = series
    if series < (1, 5):
        vision, audio = _EARLY.get(series, _EARLY[1, 0])
    elif major == 1:
        vision, audio = f"0.{minor + 1}", f"0.{minor}"
    else:
        vision, audio = f"0.{minor + 15}", f"2.{minor}"
    return {"torchvision": vision, "torchaudio": audio}


def pages(build: Build, names: Iterable[str]) -> list[str]:
    """Where to find those of `names` that match a wheel of PyTorch's index. PyPI's would not."""
    wanted = sorted(_ON_PYTORCHS_INDEX.intersection(names)) if build.index else []
    return list(filter(exists, (f"{build.index}/{name}/" for name in wanted)))
