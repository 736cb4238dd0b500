"""Which Python and which packages a release runs with. Known without building anything."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from torchwhen.config import Config
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.pythons import Interpreter, Pythons
from torchwhen.envs.resolve import Pin, resolve
from torchwhen.envs.uv import Uv
from torchwhen.errors import Unavailable
from torchwhen.files import digest, read_json, write_json
from torchwhen.progress import Progress
from torchwhen.releases.release import (
    OLDEST_PYTHON,
    Build,
    Python,
    Release,
    parse_python,
    python_name,
)


@dataclass(frozen=True)
class Needs:
    """What a run asks of its environment."""

    requirements: tuple[str, ...] = ()
    oldest_python: Python = OLDEST_PYTHON
    newest_python: Python = (3, 99)
    preferred: tuple[tuple[str, str], ...] = ()  # package versions to use where they are allowed
    portable: bool = False  # the interpreter must work in a container, so not the system's


@dataclass(frozen=True)
class Recipe:
    build: Build
    interpreter: Interpreter
    pins: tuple[Pin, ...]

    @property
    def identity(self) -> str:
        pins = [(pin.name, pin.version or pin.line) for pin in self.pins]
        return digest(self.build.identity, self.interpreter.version, pins)

    @property
    def dependencies(self) -> dict[str, str]:
        return {pin.name: pin.version for pin in self.pins if not pin.gpu_only}


def choose_python(release: Release, needs: Needs, preferred: Sequence[str]) -> Python:
    if not release.builds:
        raise Unavailable(release.absence)
    fitting = [p for p in release.pythons if needs.oldest_python <= p <= needs.newest_python]
    if not fitting:
        has = f"{python_name(release.pythons[0])} to {python_name(release.pythons[-1])}"
        too_old = release.pythons[-1] < needs.oldest_python
        bound = python_name(needs.oldest_python if too_old else needs.newest_python)
        wanted = f"{bound} or {'newer' if too_old else 'older'}"
        raise Unavailable(f"the script needs Python {wanted}; this release has wheels for {has}")
    return next((p for p in map(parse_python, preferred) if p in fitting), fitting[0])


class Recipes:
    def __init__(
        self, root: Path, config: Config, cache: LayerCache, uv: Uv, progress: Progress
    ) -> None:
        self._folder = root / "resolved"
        self._config = config
        self._cache = cache
        self._uv = uv
        self._pythons = Pythons(root, cache, uv, progress)

    def get(self, release: Release, needs: Needs) -> Recipe:
        """A resolution is kept, so that a new numpy does not change results by itself."""
        python = choose_python(release, needs, self._config.pythons)
        build, interpreter = (
            release.build_for(python),
            self._pythons.get(python, portable=needs.portable),
        )
        wanted = sorted({*self._config.requirements_for(release.version), *needs.requirements})
        name = digest(build.identity, python, wanted, needs.preferred)
        path = self._folder / f"{name}.json"
        if (rows := read_json(path)) is None:
            if self._uv.offline:
                raise Unavailable("it is not in the cache, and --offline was given")
            try:
                with self._cache.work_folder() as work:
                    pins = resolve(
                        self._uv,
                        work,
                        self._folder / "uv",
                        build,
                        interpreter,
                        wanted,
                        dict(needs.preferred),
                    )
            except Unavailable as error:
                raise Unavailable(f"its requirements could not be resolved: {error}") from None
            write_json(path, rows := [astuple(pin) for pin in pins])
        return Recipe(build, interpreter, tuple(Pin(*row) for row in rows))
