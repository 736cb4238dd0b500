"""The exact packages around one torch wheel."""

import re
import zipfile
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from torchwhen.common.errors import Unavailable
from torchwhen.envs import companions
from torchwhen.envs.contents import is_gpu_package
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.uv import Uv, UvFailed
from torchwhen.model.release import Build

_LINE = re.compile(r"(?P<name>[\w.-]+)(==(?P<version>\S+)| @ \S+)[^#]*")
_SOURCE_ADDRESS = re.compile(r"(?m)^(?:Requires-Dist: )?([\w.-]+)(?:\[.*\])? *@ *(?!\S*\.whl\b)\S")
_BUILDS_ARE_OFF = re.compile(r"(?i)building\s+(from\s+)?source")
_LACKS_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`")


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    line: str  # for a requirements file, with hashes
    gpu_only: bool  # only torch's GPU code needs it


@dataclass(frozen=True)
class Hollow:
    """A package as the resolver sees it. Given the real torch wheel, uv might download it all."""

    name: str
    version: str
    fields: tuple[str, ...]  # lines of its metadata
    extras: tuple[str, ...] = ()

    def requirement(self, folder: Path) -> str:
        stem = f"{self.name.replace('-', '_')}-{self.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, *self.fields, ""]))
        return f"{self.name}[{','.join(self.extras)}] @ {path.as_uri()}"


@dataclass(frozen=True)
class Order:
    """What to put around a torch wheel."""

    requirements: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # neither these nor what they bring in are built from source
    constraints: tuple[str, ...] = ()
    projects: tuple[Hollow, ...] = ()
    preferred: tuple[tuple[str, str], ...] = ()  # versions to use where they are allowed
    uploaded_by: date | None = None

    @property
    def identity(self) -> list[object]:
        """Not the projects' versions or files: an edit must not bring a new numpy with it."""
        projects = [(project.name, project.fields, project.extras) for project in self.projects]
        more = self.imports, self.constraints, self.uploaded_by
        return [*self.requirements, *projects, *([more] if any(more) else [])]


class NoSolution(Unavailable):
    """No versions fit together, as opposed to an index that did not answer."""


@dataclass(frozen=True)
class Resolver:
    uv: Uv
    work: Path
    listings: Path  # uv keeps the index's answers here, since every release asks the same
    build: Build
    metadata: str
    interpreter: Interpreter

    def resolve(self, order: Order) -> list[Pin]:
        """Every package but torch and the projects."""
        try:
            return self._from_wheels_if_possible(order)
        except UvFailed as error:
            kind = NoSolution if "No solution found" in error.stderr else Unavailable
            raise kind(f"its requirements could not be resolved: {error}") from None

    def _from_wheels_if_possible(self, order: Order) -> list[Pin]:
        """An older version that has a wheel is better than a newer one that may not compile."""
        fields = [field for project in order.projects for field in project.fields]
        from_source = set(_SOURCE_ADDRESS.findall("\n".join([*order.requirements, *fields])))
        typed: list[Pin] | None = None
        while True:
            options = ["--only-binary=:all:", *(f"--no-binary={name}" for name in from_source)]
            try:
                return self._compile(order, options)
            except UvFailed as error:
                if not _BUILDS_ARE_OFF.search(error.stderr) or order.uploaded_by:
                    raise
                if typed is None:
                    typed = self._compile(replace(order, imports=()), [])
                lacking = set(_LACKS_WHEELS.findall(error.stderr)) - from_source
                if allowed := lacking.intersection(pin.name for pin in typed):
                    from_source |= allowed
                elif order.imports:
                    raise
                else:
                    return typed

    def _compile(self, order: Order, options: list[str]) -> list[Pin]:
        build, work = self.build, self.work
        projects = [project.requirement(work) for project in order.projects]
        files = {
            "pins.txt": [f"{name}=={version}" for name, version in order.preferred],
            "wanted.in": [*order.requirements, *order.imports, *projects],
            "limits.in": [*companions.constraints(build.release), *order.constraints],
        }
        for name, lines in files.items():
            (work / name).write_text("\n".join(lines), encoding="utf-8")
        command = ["pip", "compile", "-", "wanted.in", "-c", "limits.in", "-o", "pins.txt"]
        command += [f"--python={self.interpreter.path}", "--no-sources", *options]
        command += [f"--python-version={self.interpreter.version}"]
        command += ["--generate-hashes", "--no-header", "--annotation-style=split"]
        if order.uploaded_by:
            command.append(f"--exclude-newer={order.uploaded_by}T00:00:00Z")
        fields = re.findall(
            r"(?m)^(?:Requires-Python|Provides-Extra|Requires-Dist):.*", self.metadata
        )
        needs = re.findall(r"(?m)^Requires-Dist: ([\w-]+)", self.metadata.replace("_", "-"))
        pages = companions.pages(build, [*needs, *companions.COMPANIONS])
        torch = Hollow("torch", str(build.version), tuple(fields)).requirement(work)
        # Files with no hash are downloaded to get one, and must not stay in the cache.
        cache = None if pages and not build.sha256 else self.listings
        pins = _parse(self.uv.run(command, work, stdin=torch, cache=cache, pages=pages))
        return [pin for pin in pins if all(pin.name != project.name for project in order.projects)]


def torch_requirement(build: Build) -> str:
    return f"torch @ {build.url}" + (f"#sha256={build.sha256}" if build.sha256 else "")


def _parse(text: str) -> list[Pin]:
    lines, wanted_by = {}, {}
    for block in re.split(r"\n(?=\S)", text.replace("\\\n", " ")):
        first, _, comments = block.partition("\n")
        if match := _LINE.match(first):
            lines[match["name"]] = (match["version"] or "", " ".join(first.split()))
            wanted_by[match["name"]] = set(re.findall(r"[^\s#]+", comments))
    needed = {name for name in lines if "wanted.in" in wanted_by[name]} | {"torch"}
    while more := {
        name
        for name in lines.keys() - needed
        if wanted_by[name] & (needed - {"torch"} if is_gpu_package(name) else needed)
    }:
        needed |= more
    return [Pin(name, *lines[name], name not in needed) for name in lines if name != "torch"]
