"""A recipe becomes an environment: a layer for torch, and a shared one for each other package."""

import errno
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest
from torchwhen.envs import companions, contents, headers, health
from torchwhen.envs.cache import Builder, Facts, Layer, LayerCache
from torchwhen.envs.recipe import Recipe
from torchwhen.envs.resolve import Pin, torch_requirement
from torchwhen.envs.uv import Uv
from torchwhen.envs.venv import Venv, make_venv
from torchwhen.model.release import parse_python
from torchwhen.progress import Progress
lazy from torchwhen.envs import elf, fetching, standins

Kind = Literal["slim", "whole"]
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}

# Raise this when what goes into a slim build changes.
SLIM_REVISION = 1
_ROOM_BYTES = {"slim": 1_400_000_000, "whole": 7_000_000_000}


def driver_variables() -> dict[str, str]:
    """What a GPU run inherits, so that it finds the user's driver and choice of GPU."""
    names = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
    inherited = {name: os.environ[name] for name in names if name in os.environ}
    return inherited | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # numbered as nvidia-smi does


class NotSlim(Exception):
    """This recipe works only as a whole install; the message says why."""


@dataclass(frozen=True)
class Environment:
    recipe: Recipe
    kind: Kind
    torch: Layer
    packages: dict[str, Layer]
    whole_because: str = ""
    without_headers: Layer | None = None  # what `torch` was made from, if it has the headers

    @property
    def lacks_headers(self) -> bool:
        return self.kind == "slim" and not self.without_headers

    @property
    def guards(self) -> list[str]:
        """The modules of `inside` that stop a run which needs what was left out."""
        if self.kind == "whole":
            return []
        return ["slim", "compiler"] if self.lacks_headers else ["slim"]

    @property
    def layers(self) -> list[Layer]:
        return [self.torch, *filter(None, [self.without_headers]), *self.packages.values()]

    @property
    def sites(self) -> list[Path]:
        packages = [layer.files for layer in self.packages.values()]
        if installed := self.recipe.build.installed:
            return [*packages, *map(Path, installed.sites)]
        return [self.torch.files, *packages]

    @property
    def torch_folder(self) -> Path:
        installed = self.recipe.build.installed
        return Path(installed.torch_folder) if installed else self.torch.files.resolve()

    def venv(self, folder: Path, *watchers: str, settings: Mapping[str, str] | None = None) -> Venv:
        return _venv(folder, self.recipe, self.sites, [*self.guards, *watchers], settings)


class Environments:
    def __init__(self, cache: LayerCache, uv: Uv, progress: Progress) -> None:
        self._cache = cache
        self._uv = uv
        self._progress = progress

    @contextmanager
    def open(
        self, recipe: Recipe, kind: Kind, projects: dict[str, Layer], need: headers.Need = "none"
    ) -> Iterator[Environment]:
        pins = [pin for pin in recipe.pins if not pin.gpu_only]
        with ExitStack() as held:

            def package(pin: Pin) -> Layer:
                python = parse_python(recipe.interpreter.version)
                name = f"{pin.name}-{pin.version}-{digest(python, pin.version or pin.line)[:8]}"
                return use(name, functools.partial(self._build_package, recipe, pin), 0)

            def use(name: str, build: Builder, room_bytes: int) -> Layer:
                try:
                    return held.enter_context(self._cache.use(name, build, room_bytes))
                except OSError as error:
                    if error.errno in (errno.ENOSPC, errno.EDQUOT):
                        raise Unavailable("the cache's disk is full") from None
                    raise

            with interrupt.pool(4) as pool:  # the packages install while torch downloads
                coming = {pin.name: pool.submit(package, pin) for pin in pins}
                build_torch = functools.partial(self._unpack_torch, recipe, kind)
                room_bytes = 0 if recipe.build.installed else _ROOM_BYTES[kind]
                torch = use(_torch_layer_name(recipe, kind), build_torch, room_bytes)
                packages = projects | {name: future.result() for name, future in coming.items()}
            environment = Environment(recipe, kind, torch, packages)
            linked = [layer for layer in packages.values() if layer.facts["needs_whole_torch"]]
            if kind == "slim" and linked:
                names = [layer.folder.name for layer in (torch, *linked)]
                build = functools.partial(_stand_in_for_packages, environment, linked)
                extra = use(f"standins-{digest(names)}", build, 0)
                environment = replace(environment, packages=packages | {"": extra})
            if kind == "slim" and self._gets_headers(torch, need):
                build = functools.partial(self._add_headers, recipe, torch)
                added = use(_headers_layer_name(torch), build, 0)
                # It counts the files that they share, so it must be the later one to be evicted.
                torch = use(torch.folder.name, build_torch, room_bytes)
                environment = replace(environment, torch=added, without_headers=torch)
            yield environment

    def _gets_headers(self, torch: Layer, need: headers.Need) -> bool:
        if need == "likely" and self._uv.offline:  # the run may do without
            return self._cache.has(_headers_layer_name(torch))
        return need != "none"

    def _add_headers(self, recipe: Recipe, torch: Layer, files: Path) -> Facts:
        self._uv.require_network()
        if not torch.intact():  # the new layer's seal would vouch for the damage
            self._cache.discard(torch)
        rebuild = functools.partial(self._unpack_torch, recipe, "slim")
        with self._cache.use(torch.folder.name, rebuild) as sound:
            shared_bytes = headers.link_files(sound.files, files)
        fetched_bytes = fetching.unpack_headers(recipe.build, files, self._cache, self._progress)
        added = {"kind": "headers", "download_bytes": fetched_bytes, "shared_bytes": shared_bytes}
        return torch.facts | added

    def _build_package(self, recipe: Recipe, pin: Pin, files: Path) -> Facts:
        self._uv.require_network()
        pages = companions.pages(recipe.build, [pin.name])
        self._uv.install([pin.line], recipe.interpreter.path, files, pages)
        return package_facts(files)

    def _unpack_torch(self, recipe: Recipe, kind: Kind, files: Path) -> Facts:
        build, python, work = recipe.build, recipe.interpreter.path, files.parent.parent
        if build.installed:
            return {}
        if build.source != "own":
            self._uv.require_network()
        facts: Facts = {"release": str(build.release), "kind": kind}
        # Torch finds the NVIDIA libraries by a path relative to its own, so they share its layer.
        gpu_pins = [pin for pin in recipe.pins if pin.gpu_only or contents.is_gpu_package(pin.name)]
        if kind == "whole":
            with self._progress.doing(f"Installing torch {build.release} whole"):
                lines = [torch_requirement(build), *(pin.line for pin in gpu_pins)]
                pages = companions.pages(build, (pin.name for pin in gpu_pins))
                self._uv.install(lines, python, files, pages)
        else:
            facts["download_bytes"] = fetching.unpack_slim(
                build, files, self._cache, self._progress
            )
            if runtime := [pin.line for pin in gpu_pins if contents.is_cuda_runtime(pin.name)]:
                self._uv.install(runtime, python, files)
            try:
                standins.write_standins(files, files / "torch" / "lib", work)
            except standins.CannotStandIn as error:
                raise NotSlim(f"the stand-ins did not compile: {error}") from None
        for path in elf.libraries(files / "torch"):
            elf.clear_executable_stack(path)
        return facts


def package_facts(files: Path) -> Facts:
    return {"needs_whole_torch": bool(_linked_to_gpu_code(files))}


def _linked_to_gpu_code(files: Path) -> list[Path]:
    libraries = elf.libraries(files)
    return [path for path in libraries if any(map(contents.is_gpu_library, elf.needed_by(path)))]


def _stand_in_for_packages(environment: Environment, linked: list[Layer], files: Path) -> Facts:
    """torchvision and its like use symbols of the GPU libraries that torch itself does not."""
    work, roots = files.parent.parent, [layer.files for layer in linked]
    try:
        standins.write_further_standins(roots, environment.torch.files, files, work)
    except standins.CannotStandIn as error:
        raise NotSlim(f"the stand-ins did not compile: {error}") from None
    sites = [*environment.sites, files]
    venv = _venv(work / "health", environment.recipe, sites, environment.guards)
    libraries = [str(path) for root in roots for path in _linked_to_gpu_code(root)]
    # They catch a failure to load, and go on without their compiled operators.
    if problem := health.problem_with(venv, health.LOADS.format(libraries), NO_GPU):
        raise NotSlim(f"a package links to torch's GPU libraries: {problem}")
    return {}


def _venv(
    folder: Path,
    recipe: Recipe,
    sites: list[Path],
    watchers: Sequence[str],
    settings: Mapping[str, str] | None = None,
) -> Venv:
    venv = make_venv(folder, recipe.interpreter, sites, watchers, settings or {})
    if recipe.build.source == "own":  # it may link to libraries of the user's
        return replace(venv, variables=venv.variables | driver_variables())
    return venv


def _headers_layer_name(torch: Layer) -> str:
    return f"headers-{torch.folder.name}"


def _torch_layer_name(recipe: Recipe, kind: Kind) -> str:
    python = parse_python(recipe.interpreter.version)
    gpu = [(pin.name, pin.version) for pin in recipe.pins if contents.is_gpu_package(pin.name)]
    inputs = digest(recipe.build.identity, python, SLIM_REVISION if kind == "slim" else gpu)
    return f"torch-{recipe.build.release}-{kind}-{inputs[:12]}"
