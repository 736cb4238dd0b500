"""Choose the wheel, the Python and the packages that a release runs with, and remember them."""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest, read_json, write_json
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.companions import COMPANIONS
from torchwhen.envs.contents import is_gpu_package
from torchwhen.envs.pythons import Interpreter, Pythons
from torchwhen.envs.recipe import Project, Recipe, origin_of
from torchwhen.envs.resolve import NoSolution, Order, Pin, Resolver
from torchwhen.envs.uploads import Uploads
from torchwhen.envs.uv import Uv
from torchwhen.model.config import Config
from torchwhen.model.needs import Needs, Origin, package_name
from torchwhen.model.release import Build, Installation, Python, Release, parse_python, python_name
from torchwhen.progress import Progress
from torchwhen.releases.index import FRESH_SECONDS
lazy from torchwhen.envs.fetching import read_metadata

_ABOUT_PYTHON = re.compile(r"Python|ABI tag|usable wheels")


def choose_python(release: Release, needs: Needs, preferred: Sequence[str]) -> Python:
    if not release.builds:
        raise Unavailable(release.absence)
    fitting = _fitting(release, needs)
    if not fitting:
        has = f"{python_name(release.pythons[0])} to {python_name(release.pythons[-1])}"
        too_old = release.pythons[-1] < needs.oldest_python
        bound = python_name(needs.oldest_python if too_old else needs.newest_python)
        wanted = f"{bound} or {'newer' if too_old else 'older'}"
        raise Unavailable(f"it needs Python {wanted}; this release has wheels for {has}")
    if needs.python in fitting:
        return needs.python
    return next((p for p in map(parse_python, preferred) if p in fitting), fitting[0])


class Recipes:
    def __init__(
        self, root: Path, config: Config, cache: LayerCache, uv: Uv, progress: Progress
    ) -> None:
        self._folder = root / "resolved"
        self._config = config
        self._cache = cache
        self._uv = uv
        self._progress = progress
        self._pythons = Pythons(root, cache, uv, progress)
        self.uploads = Uploads(self._folder, uv)

    def get(self, release: Release, needs: Needs, projects: tuple[Project, ...] = ()) -> Recipe:
        """A resolution is kept, so that a new numpy does not change results by itself."""
        python = choose_python(release, needs, self._config.pythons)
        if installed := release.builds[0].installed:
            return self._over_installed(release.builds[0], installed, needs, projects)
        order = _order(needs, projects, self._config.requirements_for(release.version))

        def on(python: Python, interpreter: Interpreter | None = None) -> Recipe:
            build, metadata = self._first_that_answers(release, python, needs.origin)
            interpreter = interpreter or self._pythons.get(python, portable=needs.portable)
            preferred = needs.preferred or self._of_its_time(build, interpreter, order, needs.dated)
            pins = self._pins(build, metadata, interpreter, replace(order, preferred=preferred))
            return Recipe(build, interpreter, pins, projects)

        others = _other_pythons(release, needs, python, self._config.pythons)
        asked = digest(release.builds[0].identity, python, others, order.identity)
        note = self._folder / f"{asked}.python"
        if noted := read_json(note):
            return on(parse_python(noted))
        try:
            return on(python)
        except NoSolution as error:
            # A package may have no wheel for this Python, as torchvision 0.14 has none for 3.11.
            for other in others if _ABOUT_PYTHON.search(str(error)) else ():
                with suppress(Unavailable):
                    on(other, Interpreter(Path(sys.executable), f"{python_name(other)}.99"))
                    write_json(note, python_name(other))
                    return on(other)
            raise

    def interpreter(self, release: Release, needs: Needs) -> Interpreter:
        """The one that the release runs on, unless a package rules it out."""
        python = choose_python(release, needs, self._config.pythons)
        if installed := release.builds[0].installed:
            return Interpreter(Path(installed.executable), installed.python)
        return self._pythons.get(python, portable=needs.portable)

    def _over_installed(
        self, build: Build, installed: Installation, needs: Needs, projects: tuple[Project, ...]
    ) -> Recipe:
        """The user's own interpreter gets only what was asked for and is not there."""
        if needs.portable:
            raise Unavailable("your own interpreter cannot run in a container; give its wheel")
        interpreter = Interpreter(Path(installed.executable), installed.python)
        order, has = _order(needs, projects), installed.packages
        wanted = map(Requirement, (*order.requirements, *order.imports))
        if not projects and all(_is_met(requirement, dict(has)) for requirement in wanted):
            return Recipe(build, interpreter, ())
        pins = self._pins(build, "", interpreter, replace(order, preferred=has))
        return Recipe(
            build, interpreter, tuple(p for p in pins if (p.name, p.version) not in has), projects
        )

    def _first_that_answers(
        self, release: Release, python: Python, origin: Origin | None
    ) -> tuple[Build, str]:
        """A listed file may be gone, or on a host that a firewall blocks."""
        builds = [build for build in release.builds if python in build.pythons]
        if origin:
            builds.sort(key=lambda b: (origin_of(b)[0] != origin[0], b.source != origin[1]))
        for build in builds[:-1]:
            note = self._folder / f"{digest(build.identity)}.failed"
            if time.time() - (read_json(note) or 0) > FRESH_SECONDS:
                try:
                    return build, self._metadata(build)
                except Unavailable as error:
                    if not self._uv.offline:
                        self._progress.say(f"Not using {build.filename}: {error}")
                        write_json(note, time.time())
        return builds[-1], self._metadata(builds[-1])

    def _metadata(self, build: Build) -> str:
        path = self._folder / f"{digest(build.identity)}.metadata"
        if (metadata := read_json(path)) is None:
            self._uv.require_network()
            metadata = read_metadata(build, self._cache, self._progress)
            write_json(path, metadata)
        return str(metadata)

    def _of_its_time(
        self, build: Build, interpreter: Interpreter, order: Order, names: tuple[str, ...]
    ) -> tuple[tuple[str, str], ...]:
        """The versions that these packages, and what they need, had when the release was new.

        They only become preferences, so whatever the user pinned still stands.
        """
        asked = [t for t in (*order.requirements, *order.imports) if package_name(t) in names]
        limits = [text for text in order.constraints if package_name(text) in names]
        then = Order(imports=(*names, *asked), constraints=tuple(limits))
        key = digest(build.identity, parse_python(interpreter.version), then.identity)
        note = self._folder / f"{key}.dated"
        if names and not note.exists() and not self._uv.offline:
            for day in self.uploads.days_from(build.release):
                with suppress(NoSolution):  # it had no wheel yet, or none that the user allows
                    pins = self._pins(build, "", interpreter, replace(then, uploaded_by=day))
                    # The others follow from the torch wheel.
                    free = (p for p in pins if not (p.name in COMPANIONS or is_gpu_package(p.name)))
                    write_json(note, [(pin.name, pin.version) for pin in free])
                    break
        return tuple((name, version) for name, version in read_json(note) or ())

    def _pins(
        self, build: Build, metadata: str, interpreter: Interpreter, order: Order
    ) -> tuple[Pin, ...]:
        python = parse_python(interpreter.version)
        name = digest(build.identity, python, order.identity, order.preferred)
        path = self._folder / f"{name}.json"
        if (rows := read_json(path)) is None:
            self._uv.require_network()
            with self._cache.work_folder() as work:
                resolver = Resolver(
                    self._uv, work, self._folder / "uv", build, metadata, interpreter
                )
                rows = [astuple(pin) for pin in resolver.resolve(order)]
            write_json(path, rows)
        return tuple(Pin(*row) for row in rows)


def _other_pythons(
    release: Release, needs: Needs, tried: Python, preferred: Sequence[str]
) -> list[Python]:
    order = dict.fromkeys([*map(parse_python, preferred), *release.pythons[::-1]])
    return [p for p in order if p != tried and p in _fitting(release, needs)]


def _fitting(release: Release, needs: Needs) -> list[Python]:
    return [p for p in release.pythons if needs.oldest_python <= p <= needs.newest_python]


def _order(needs: Needs, projects: Sequence[Project], usual: Sequence[str] = ()) -> Order:
    requirements = tuple(sorted({*usual, *needs.requirements}))
    hollows = tuple(project.hollow for project in projects)
    return Order(requirements, needs.imports, needs.constraints, hollows)


def _is_met(requirement: Requirement, installed: dict[str, str]) -> bool:
    version = installed.get(canonicalize_name(requirement.name))
    plain = not (requirement.extras or requirement.url)
    return plain and version is not None and requirement.specifier.contains(version, True)
