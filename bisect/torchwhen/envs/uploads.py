"""What the package index says of a package: whether it has wheels, and when torch came out."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Literal

from packaging.version import Version
lazy from pypi_simple import DistributionPackage

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest, read_json, write_json
from torchwhen.envs.uv import Uv
from torchwhen.releases.index import read_page

Offer = Literal["wheels", "source", "nothing"]

# Packages add support for a torch release in the weeks after it, and drop it years later.
_CATCHING_UP = timedelta(days=90)
_STEP = timedelta(days=180)


class Uploads:
    def __init__(self, folder: Path, uv: Uv) -> None:
        self._folder, self._uv = folder, uv
        self._pages: dict[str, list[DistributionPackage]] = {}

    def offer(self, name: str) -> Offer:
        note = self._folder / f"{digest(name)}.wheels"
        if not read_json(note):
            files = self._files(name)
            if not any(file.package_type == "wheel" for file in files):
                return "source" if files else "nothing"
            write_json(note, name)
        return "wheels"

    def days_from(self, release: Version) -> Iterator[date]:
        """The release's own time, then later ones until today. None if the index keeps no dates.

        The patches of a minor release share it, so that no package changes between them.
        """
        series = "{}.{}.".format(*release.release)
        times = [
            file.upload_time
            for file in self._files("torch")
            if file.upload_time and (file.version or "").startswith(series)
        ]
        if not times:
            return
        day = min(times) + _CATCHING_UP
        while day < datetime.now(day.tzinfo):
            yield day.date()
            day += _STEP

    def _files(self, name: str) -> list[DistributionPackage]:
        if name not in self._pages:
            self._uv.require_network()
            page = read_page(f"{self._uv.index.rstrip('/')}/{name}/", name)
            if page.problem and not page.absent:
                raise Unavailable(f"the package index could not be reached ({page.problem})")
            self._pages[name] = page.files
        return self._pages[name]
