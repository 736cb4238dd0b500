"""Each device's catalog, read when it is first needed."""

from collections.abc import Iterable

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import cache_root
from torchwhen.model.config import Config
from torchwhen.model.options import Options
from torchwhen.model.results import Device
from torchwhen.releases.catalog import Catalog
from torchwhen.releases.cuda import Gpu
from torchwhen.releases.sources import Sources


class Catalogs:
    def __init__(self, options: Options, config: Config, gpu: Gpu | None) -> None:
        self._options, self._config, self._gpu = options, config, gpu
        self._names: list[str] = []
        self._sources: dict[Device, Sources] = {}
        self._catalogs: dict[Device, Catalog] = {}

    def include(self, names: Iterable[str]) -> None:
        """The catalogs will hold the nightlies, candidates and paths among these."""
        self._names += names
        self._catalogs.clear()

    def sources(self, device: Device) -> Sources:
        if device not in self._sources:
            self._sources[device] = Sources(
                self._config,
                cache_root() / "index",
                device,
                only=self._options.source,
                variant=self._options.cuda,
                gpu=self._gpu,
                offline=self._options.offline,
            )
        return self._sources[device]

    def of(self, device: Device = "cpu") -> Catalog:
        if device not in self._catalogs:
            try:
                self._catalogs[device] = self.sources(device).catalog(self._names)
            except Unavailable:
                if device == "cpu":
                    raise
                self._catalogs[device] = self.of("cpu").without_builds("no source has CUDA builds")
        return self._catalogs[device]
