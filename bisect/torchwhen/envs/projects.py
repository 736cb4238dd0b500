"""A local package is built from a copy of its files, and becomes a layer."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from email import message_from_string
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchwhen.cases.project import copy_snapshot, read_pyproject
from torchwhen.common.errors import BadInput, BuildFailed, Unavailable
from torchwhen.common.files import digest, read_json, write_json
from torchwhen.common.text import suggestion
from torchwhen.envs.cache import Facts, Layer, LayerCache
from torchwhen.envs.companions import COMPANIONS
from torchwhen.envs.environment import Environment, package_facts
from torchwhen.envs.local_packages import is_torch
from torchwhen.envs.programs import add_programs
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.recipe import Project, Recipe
from torchwhen.envs.resolve import Hollow
from torchwhen.envs.uv import Uv, UvFailed
from torchwhen.model.needs import LocalPackage, Snapshot
from torchwhen.model.release import parse_python
from torchwhen.progress import Progress
lazy from torchwhen.envs.download import LocalFile
lazy from torchwhen.envs.wheel import DamagedWheel, Wheel

Open = Callable[[Recipe, str], AbstractContextManager[Environment]]

# What stops a build through no fault of the project's: the network, the index, the disk, the
# memory, or a host with no compiler or no headers.
_NOT_THE_PROJECTS_FAULT = re.compile(
    r"Failed to (fetch|download|install requirements)|not found in the (package registry|cache)"
    r"|network was disabled|URLError|ConnectionError|Connection (refused|reset|timed out)"
    r"|Could not resolve host|failure in name resolution|Network is unreachable"
    r"|Disk quota exceeded|Read-only file system|Killed signal terminated|Cannot allocate memory"
    r"|Python\.h: No such file|command '[^']*' failed: No such file|unable to execute '"
    r"|No such file or directory: '[^']*(cc|\+\+|clang)'"
)


class Projects:
    def __init__(
        self, root: Path, cache: LayerCache, uv: Uv, progress: Progress, open_environment: Open
    ) -> None:
        self._folder = root / "resolved"
        self._cache = cache
        self._uv = uv
        self._progress = progress
        self._open = open_environment

    def describe(
        self, package: LocalPackage, builder: Recipe | None, interpreter: Interpreter | None = None
    ) -> Project:
        """`builder` is the torch that it compiles against, if it does.

        Otherwise it is built with `interpreter`, or with the host's Python.
        """
        key = digest(package.source.fingerprint, builder and builder.identity)
        if interpreter:
            key = digest(key, parse_python(interpreter.version))
        path = self._folder / f"{key}.project"
        if (facts := read_json(path)) is None:
            with self._wheel(package, key, builder, interpreter) as layer:
                write_json(path, facts := layer.facts)
        fields = message_from_string(facts["metadata"])
        known = [canonicalize_name(extra) for extra in fields.get_all("Provides-Extra", ())]
        for extra in set(package.extras).difference(known):
            has = f"It has {', '.join(known)}." if known else "It has none."
            raise BadInput(
                f"{fields['Name']} has no extra {extra}.{suggestion(extra, known)} {has}"
            )
        requires = [Requirement(line) for line in fields.get_all("Requires-Dist", ())]
        hollow = Hollow(
            canonicalize_name(fields["Name"]),
            fields["Version"],
            (*(f"Provides-Extra: {extra}" for extra in known), *map(_unpinned, requires)),
            package.extras,
        )
        declared = _declared(requires, package.extras)
        python = fields.get("Requires-Python", "")
        return Project(package, key, hollow, python, declared, facts["pure"], builder, interpreter)

    @contextmanager
    def layer(self, project: Project, recipe: Recipe) -> Iterator[Layer]:
        python = parse_python(recipe.interpreter.version)
        first = project.built_with
        built_for = parse_python(first.version) if first else sys.version_info[:2]
        fits = project.pure or project.builder or python == built_for

        def install(files: Path) -> Facts:
            key = project.key if fits else digest(project.key, python)
            with self._wheel(
                project.package, key, project.builder, first if fits else recipe.interpreter
            ) as made:
                wheel = next(made.files.glob("*.whl")).as_uri()
                self._uv.install([f"{project.name} @ {wheel}"], recipe.interpreter.path, files)
            return package_facts(files)

        with self._cache.use(f"{project.name}-{digest(project.key, python)}", install) as layer:
            yield layer

    def _wheel(
        self, package: LocalPackage, key: str, builder: Recipe | None, target: Interpreter | None
    ) -> AbstractContextManager[Layer]:
        def build(files: Path) -> Facts:
            name = package.source.folder.name
            try:
                if package.wheel:
                    shutil.copy(package.wheel, files)
                else:
                    against = f" against torch {builder.build.release}" if builder else ""
                    with self._progress.doing(f"Building {name}{against}"):
                        self._build(package, builder, target, files)
                wheel = next(files.glob("*.whl"))
                metadata = Wheel(LocalFile(wheel)).metadata()
            except (Unavailable, DamagedWheel) as error:
                kind = BuildFailed if isinstance(error, BuildFailed) else Unavailable
                raise kind(f"{name} could not be built: {error}") from None
            return {"metadata": metadata, "pure": wheel.name.endswith("-none-any.whl")}

        return self._cache.use(f"wheel-{key}", build)

    def _build(
        self, package: LocalPackage, builder: Recipe | None, target: Interpreter | None, out: Path
    ) -> None:
        with ExitStack() as held:
            work = held.enter_context(self._cache.work_folder())
            source = _copy(package.source, work / package.source.folder.name)
            command = ["build", "--wheel", "--no-sources", "--out-dir", str(out), str(source)]
            python, variables = target.path if target else Path(sys.executable), {}
            if builder:
                whole_because = "to compile" if package.compiles else ""
                environment = held.enter_context(self._open(builder, whole_because))
                venv = environment.venv(work / ".torchwhen-venv")
                add_programs(venv, environment.sites)
                command.append("--no-build-isolation")
                python, variables = venv.python, {"PATH": venv.variables["PATH"]}
            command += ["--python", str(python)]
            try:
                self._uv.run(command, work, cache=self._folder / "uv", building=variables)
            except UvFailed as error:
                if builder and not package.compiles and venv.reached_for():
                    self._build(replace(package, compiles=True), builder, target, out)
                elif _NOT_THE_PROJECTS_FAULT.search(" ".join(error.stderr.split())):
                    raise
                else:
                    raise BuildFailed(str(error)) from None


def declared_by(recipe: Recipe, project: Snapshot | None) -> str | None:
    """The torch range of the project that a command runs in, or else of one that was added."""
    built = {each.package.source.folder: each.declared_torch for each in recipe.projects}
    if not project:
        return next(filter(None, built.values()), None)
    if project.folder in built:
        return built[project.folder]
    try:
        listed = read_pyproject(project.folder)["project"]["dependencies"]
        return _declared(list(map(Requirement, listed)))
    except KeyError, TypeError, InvalidRequirement:
        return None


def _declared(requires: list[Requirement], extras: tuple[str, ...] = ()) -> str | None:
    """The range of torch that some requirements ask for, or None if they do not name it."""
    applying = [
        each
        for each in filter(is_torch, requires)
        if not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras))
    ]
    parts = dict.fromkeys(str(part) for each in applying for part in each.specifier)
    return ",".join(sorted(parts, key=lambda part: part[0] != ">")) if applying else None


def _unpinned(requirement: Requirement) -> str:
    """The release under test is not up to the project, and neither are its companions."""
    name = canonicalize_name(requirement.name)
    if name != "torch" and name not in COMPANIONS:
        return f"Requires-Dist: {requirement}"
    return f"Requires-Dist: {name}" + (f"; {requirement.marker}" if requirement.marker else "")


def _copy(snapshot: Snapshot, target: Path) -> Path:
    """A build leaves files behind, and stale ones would get into the next wheel."""
    copy_snapshot(snapshot, target)
    if (snapshot.folder / ".git").exists():  # versions are often read from tags
        (target / ".git").symlink_to(snapshot.folder / ".git")
    return target
