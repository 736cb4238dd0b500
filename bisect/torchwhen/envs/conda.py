"""Pythons from conda-forge, installed from the committed locks with no conda on the machine."""

import asyncio
import platform
import re
import sys
from collections.abc import Awaitable
from pathlib import Path

lazy import rattler

from torchwhen.common import interrupt, shipped
from torchwhen.common.errors import Unavailable
from torchwhen.model.release import Python, python_name
from torchwhen.releases import mirrors

CHANNEL_PLACEHOLDER = "${CONDA_FORGE}"


def lock_path(python: str, folder: Path) -> Path:
    return folder / f"python-{python}.lock"


def package_lines(lock: Path) -> list[str]:
    return [line for line in lock.read_text().splitlines() if line.startswith(CHANNEL_PLACEHOLDER)]


def lock_for(python: Python) -> Path | None:
    path = lock_path(python_name(python), shipped.LOCKS)
    on_locked_platform = (sys.platform, platform.machine()) == ("linux", "x86_64")
    return path if on_locked_platform and path.exists() else None


def install(lock: Path, staging: Path, final: Path) -> None:
    """Install into `staging` what will work once it is renamed to `final`."""
    channel, records = mirrors.conda_forge(), []
    for line in package_lines(lock):
        address, sha256 = line.replace(CHANNEL_PLACEHOLDER, channel).split("#sha256:")
        subdir, filename = address.split("/")[-2:]
        stem = filename.removesuffix(".conda").removesuffix(".tar.bz2")
        name, version, build = stem.rsplit("-", 2)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
        )
        records.append(rattler.RepoDataRecord(package, filename, address, channel))
    try:
        installing = rattler.install(
            records,
            staging,
            cache_dir=staging.with_name("packages"),
            alternative_target_prefix=final,
            show_progress=False,
            client=rattler.Client.default_client(),  # with none, nothing is retried
        )
        asyncio.run(_until_stopped(installing))
    except Exception as error:  # rattler's errors share no base class
        raise Unavailable(_reason(str(error))) from None


async def _until_stopped(work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    while not task.done():
        interrupt.check()
        await asyncio.wait([task], timeout=0.1)
    task.result()


def _reason(message: str) -> str:
    """What failed and its first cause, cut off before the channel's address: results are public."""
    what, *causes = message.split("\nCaused by: ")
    parts = (
        re.split(r" (?:for url|when extracting)|\S*://", part)[0] for part in (what, *causes[-1:])
    )
    return ": ".join(parts)
