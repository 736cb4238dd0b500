"""A recipe becomes an environment: a layer for torch, and a shared one for each other package."""

import errno
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torchwhen import interrupt
from torchwhen.envs import contents, health
from torchwhen.envs.cache import Builder, Facts, Layer, LayerCache
from torchwhen.envs.recipe import Recipe
from torchwhen.envs.resolve import Pin, torch_requirement
from torchwhen.envs.uv import Uv
from torchwhen.envs.venv import Venv, make_venv
from torchwhen.errors import Unavailable
from torchwhen.files import digest
from torchwhen.progress import Progress
from torchwhen.releases.release import parse_python

Kind = Literal["slim", "whole"]
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}

# Raise this when what goes into a slim build changes.
SLIM_REVISION = 1
_ROOM_BYTES = {"slim": 1_400_000_000, "whole": 7_000_000_000}


def driver_variables() -> dict[str, str]:
    """What a GPU run inherits, so that it finds the user's driver and choice of GPU."""
    names = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in names if name in os.environ}


class NotSlim(Exception):
    """This recipe works only as a whole install; the message says why."""


@dataclass(frozen=True)
class Environment:
    recipe: Recipe
    kind: Kind
    torch: Layer
    packages: dict[str, Layer]
    whole_because: str = ""

    @property
    def layers(self) -> list[Layer]:
        return [self.torch, *self.packages.values()]

    def venv(self, folder: Path, *watchers: str) -> Venv:
        paths = [layer.files for layer in self.layers]
        return _venv(folder, self.recipe, self.kind, paths, watchers)


class Environments:
    def __init__(self, cache: LayerCache, uv: Uv, progress: Progress) -> None:
        self._cache = cache
        self._uv = uv
        self._progress = progress

    @contextmanager
    def open(self, recipe: Recipe, kind: Kind) -> Iterator[Environment]:
        pins = [pin for pin in recipe.pins if not pin.gpu_only]
        with ExitStack() as held:

            def package(pin: Pin) -> Layer:
                python = parse_python(recipe.interpreter.version)
                name = f"{pin.name}-{pin.version}-{digest(python, pin.version or pin.line)[:8]}"
                return use(name, functools.partial(self._build_package, recipe, pin), 0)

            def use(name: str, build: Builder, room_bytes: int) -> Layer:
                if self._uv.offline and not self._cache.has(name):
                    raise Unavailable("it is not in the cache, and --offline was given")
                try:
                    return held.enter_context(self._cache.use(name, build, room_bytes))
                except OSError as error:
                    if error.errno in (errno.ENOSPC, errno.EDQUOT):
                        raise Unavailable("the cache's disk is full") from None
                    raise

            # The packages install while torch downloads; its health check waits for them.
            with ThreadPoolExecutor(4) as pool, interrupt.propagated():
                coming = {pin.name: pool.submit(package, pin) for pin in pins}

                def build_torch(files: Path) -> Facts:
                    facts = self._unpack_torch(recipe, kind, files)
                    others = [future.result().files for future in coming.values()]
                    _check_health(recipe, kind, files, others)
                    return facts

                torch = use(_torch_layer_name(recipe, kind), build_torch, _ROOM_BYTES[kind])
                packages = {name: future.result() for name, future in coming.items()}
            for name, layer in packages.items():
                if kind == "slim" and layer.facts["needs_whole_torch"]:
                    raise NotSlim(f"{name} links to torch's GPU libraries")
            yield Environment(recipe, kind, torch, packages)

    def _build_package(self, recipe: Recipe, pin: Pin, files: Path) -> Facts:
        from torchwhen.envs import elf

        self._uv.install([pin.line], recipe.interpreter.path, files)
        needed = (name for path in elf.libraries(files) for name in elf.needed_by(path))
        return {"needs_whole_torch": any(map(contents.is_gpu_library, needed))}

    def _unpack_torch(self, recipe: Recipe, kind: Kind, files: Path) -> Facts:
        from torchwhen.envs import elf, slim, standins

        build, python, work = recipe.build, recipe.interpreter.path, files.parent.parent
        facts: Facts = {"release": str(build.release), "kind": kind}
        # Torch finds the NVIDIA libraries by a path relative to its own, so they share its layer.
        gpu_pins = [pin for pin in recipe.pins if pin.gpu_only or contents.is_gpu_package(pin.name)]
        if kind == "whole":
            with self._progress.doing(f"Installing torch {build.release} whole"):
                lines = [torch_requirement(build), *(pin.line for pin in gpu_pins)]
                self._uv.install(lines, python, files)
        else:
            facts["download_bytes"] = slim.unpack_slim(build, files, work, self._progress)
            if runtime := [pin.line for pin in gpu_pins if contents.is_cuda_runtime(pin.name)]:
                self._uv.install(runtime, python, files)
            try:
                standins.write_standins(files, contents.is_gpu_library, work)
            except standins.CannotStandIn as error:
                raise NotSlim(f"the stand-ins did not compile: {error}") from None
        for path in elf.libraries(files / "torch"):
            elf.clear_executable_stack(path)
        return facts


def _check_health(recipe: Recipe, kind: Kind, files: Path, others: list[Path]) -> None:
    venv = _venv(files.parent.parent / "health", recipe, kind, [files, *others], ())
    code = health.COMPUTES if kind == "slim" else health.IMPORTS
    if problem := health.problem_with(venv, code, NO_GPU):
        if kind == "slim":
            raise NotSlim(f"the slim build failed its health check: {problem}")
        raise Unavailable(f"it does not import here: {problem}")


def _venv(
    folder: Path, recipe: Recipe, kind: Kind, layers: list[Path], watchers: Sequence[str]
) -> Venv:
    guard = ["slim"] if kind == "slim" else []
    return make_venv(folder, recipe.interpreter, layers, [*guard, *watchers])


def _torch_layer_name(recipe: Recipe, kind: Kind) -> str:
    python = parse_python(recipe.interpreter.version)
    gpu = [(pin.name, pin.version) for pin in recipe.pins if contents.is_gpu_package(pin.name)]
    inputs = digest(recipe.build.identity, python, SLIM_REVISION if kind == "slim" else gpu)
    return f"torch-{recipe.build.release}-{kind}-{inputs[:12]}"
