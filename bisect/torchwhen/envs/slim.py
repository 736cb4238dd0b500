"""A slim build: the wheel without its GPU code, plus stand-ins."""

from pathlib import Path

from torchwhen.envs import contents
from torchwhen.envs.download import LocalFile, NoRanges, RemoteFile, download
from torchwhen.envs.wheel import DamagedWheel, Wheel
from torchwhen.errors import Unavailable
from torchwhen.progress import Progress
from torchwhen.releases.release import Build


def unpack_slim(build: Build, target: Path, work: Path, progress: Progress) -> int:
    """Returns the bytes that were downloaded."""
    label = f"Downloading torch {build.release}"
    try:
        try:
            return _unpack(RemoteFile(build.url), target, label, progress)
        except (NoRanges, DamagedWheel):
            with progress.doing(f"{label} in full") as advance:
                download(build.url, build.sha256, work / "torch.whl", advance)
            return _unpack(LocalFile(work / "torch.whl"), target, "Unpacking", progress)
    except DamagedWheel as error:
        raise Unavailable(f"the wheel is damaged: {error}") from None


def _unpack(file: RemoteFile | LocalFile, target: Path, label: str, progress: Progress) -> int:
    wheel = Wheel(file, contents.is_kept)
    with progress.doing(label, wheel.wanted_bytes) as advance:
        wheel.unpack(target, advance)
    return file.downloaded_bytes
