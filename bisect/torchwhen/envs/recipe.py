"""Which Python and which packages a release runs with. Known without building anything."""

from dataclasses import dataclass, replace

from torchwhen.envs.local_packages import LocalPackage
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.resolve import Hollow, Pin
from torchwhen.errors import Unavailable
from torchwhen.files import digest
from torchwhen.releases import cuda
from torchwhen.releases.release import OLDEST_PYTHON, Build, Python, allowed_pythons

Origin = tuple[str | None, str]  # the CUDA variant and the source


@dataclass(frozen=True)
class Needs:
    """What a run asks of its environment."""

    requirements: tuple[str, ...] = ()
    oldest_python: Python = OLDEST_PYTHON
    newest_python: Python = (3, 99)
    preferred: tuple[tuple[str, str], ...] = ()  # package versions to use where they are allowed
    origin: Origin | None = None  # the kind of wheel to use, if the release has one
    portable: bool = False  # the interpreter must work in a container, so not the system's
    projects: tuple[LocalPackage, ...] = ()

    def within(self, requires_python: str) -> "Needs":
        pythons = allowed_pythons(requires_python, self.oldest_python, self.newest_python)
        if not pythons:
            raise Unavailable(f"no Python that could run it fits requires-python {requires_python}")
        return replace(self, oldest_python=pythons[0], newest_python=pythons[1])


@dataclass(frozen=True)
class Project:
    """A local package, once it has been built."""

    package: LocalPackage
    key: str  # changes with its files, and with the torch that it was compiled against
    hollow: Hollow
    requires_python: str
    declared_torch: str | None
    pure: bool
    builder: "Recipe | None"

    @property
    def name(self) -> str:
        return self.hollow.name


@dataclass(frozen=True)
class Recipe:
    build: Build
    interpreter: Interpreter
    pins: tuple[Pin, ...]
    projects: tuple[Project, ...] = ()

    @property
    def identity(self) -> str:
        pins = [(pin.name, pin.version or pin.line) for pin in self.pins]
        pins += [(project.name, project.key) for project in self.projects]
        return digest(self.build.identity, self.interpreter.version, pins)

    @property
    def dependencies(self) -> dict[str, str]:
        installed = dict(self.build.installed.packages) if self.build.installed else {}
        pinned = {pin.name: pin.version for pin in self.pins if not pin.gpu_only}
        return (
            installed | pinned | {project.name: project.hollow.version for project in self.projects}
        )


def origin_of(build: Build) -> Origin:
    return cuda.variant_of(build), build.source
