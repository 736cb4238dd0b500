"""What a run asks of its environment."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwhen.common.errors import Unavailable
from torchwhen.model.release import OLDEST_PYTHON, Python, Source, allowed_pythons

Origin = tuple[str | None, Source]  # the CUDA variant and the source
LOCAL = re.compile(
    r"(?:-e\s*)?(?P<path>[./~].*?|[^@]*?/[^@]*?|[^@]*\.whl)(?:\[(?P<extras>[^][]*)\])?"
)


def is_local(requirement: str) -> bool:
    """Whether it names a folder or a wheel on this machine, and not a package of an index."""
    return bool(LOCAL.fullmatch(requirement.strip())) and not is_requirements_file(requirement)


def is_requirements_file(requirement: str) -> bool:
    return requirement.strip().endswith((".txt", ".in"))


@dataclass(frozen=True)
class Snapshot:
    """A project's files that are not ignored."""

    folder: Path
    fingerprint: str
    files: tuple[Path, ...] = field(repr=False, compare=False)  # relative to the folder


@dataclass(frozen=True)
class LocalPackage:
    source: Snapshot  # of a wheel, it is that one file
    extras: tuple[str, ...]
    requires_python: str = ""
    torch_builders: tuple[str, ...] | None = None  # what builds it, if that needs torch too
    compiles: bool = False  # against torch; else its setup.py only imports its own modules

    @property
    def wheel(self) -> Path | None:
        return self.source.folder if not self.source.files else None


@dataclass(frozen=True)
class Needs:
    requirements: tuple[str, ...] = ()
    oldest_python: Python = OLDEST_PYTHON
    newest_python: Python = (3, 99)
    preferred: tuple[tuple[str, str], ...] = ()  # package versions to use where they are allowed
    origin: Origin | None = None  # the kind of wheel to use, if the release has one
    portable: bool = False  # the interpreter must work in a container, so not the system's
    projects: tuple[LocalPackage, ...] = ()
    python: Python | None = None  # to use wherever the release has a wheel for it
    constraints: tuple[str, ...] = ()  # on packages that something else may bring in
    imports: tuple[str, ...] = ()  # requirements that nobody typed, so never built from source
    dated: tuple[str, ...] = ()  # packages to take as they were in the release's own time
    remarks: tuple[str, ...] = field(default=(), compare=False)  # on what was left out, and why

    def within(self, requires_python: str) -> Needs:
        pythons = allowed_pythons(requires_python, self.oldest_python, self.newest_python)
        if not pythons:
            raise Unavailable(f"no Python that could run it fits requires-python {requires_python}")
        return replace(self, oldest_python=pythons[0], newest_python=pythons[1])


def package_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
