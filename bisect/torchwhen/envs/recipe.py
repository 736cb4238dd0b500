"""Which Python and which packages a release runs with. Known without building anything."""

from dataclasses import dataclass

from torchwhen.common.files import digest
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.resolve import Hollow, Pin
from torchwhen.model.needs import LocalPackage, Origin
from torchwhen.model.release import Build
from torchwhen.releases import cuda


@dataclass(frozen=True)
class Project:
    """A local package, once it has been built."""

    package: LocalPackage
    key: str  # changes with its files, and with the torch that it was compiled against
    hollow: Hollow
    requires_python: str
    declared_torch: str | None
    pure: bool
    builder: Recipe | None
    built_with: Interpreter | None = None  # a release's Python, if the host's could not build it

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
