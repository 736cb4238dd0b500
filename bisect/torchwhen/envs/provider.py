"""The cheapest environment that will do: slim where that works, else whole."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from torchwhen.common import interrupt
from torchwhen.common.errors import Unavailable
from torchwhen.common.files import read_json, write_json
from torchwhen.envs import contents, headers, health
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.choosing import Recipes
from torchwhen.envs.environment import (
    NO_GPU,
    Environment,
    Environments,
    Kind,
    NotSlim,
    driver_variables,
)
from torchwhen.envs.projects import Projects
from torchwhen.envs.recipe import Project, Recipe
from torchwhen.envs.uv import Uv
from torchwhen.model.config import Config
from torchwhen.model.needs import LocalPackage, Needs
from torchwhen.model.release import Release, parse_python, python_name
from torchwhen.progress import Progress
lazy from torchwhen.envs import standins

_PASSED = "ran-a-script"
_NOT_SLIM_SECONDS = 24 * 3600  # then it is tried again: a compiler may have been installed


class Provider:
    """Failures are remembered while it lives, so that each costs its time only once."""

    def __init__(
        self, root: Path, config: Config, cache: LayerCache, uv: Uv, progress: Progress
    ) -> None:
        self._root, self._offline = root, uv.offline
        self._cache = cache
        self._progress = progress
        self._recipes = Recipes(root, config, cache, uv, progress)
        self._environments = Environments(cache, uv, progress)
        self._projects = Projects(root, cache, uv, progress, self.open)
        self._known: dict[object, Recipe] = {}
        self._failed: dict[object, Unavailable] = {}
        self._launches_on_gpu: set[str] = set()
        self._locks: dict[object, threading.Lock] = {}
        self.notes = root / "resolved"
        self.offer = self._recipes.uploads.offer
        self.usual_requirements = config.requirements_for

    def recipe(self, release: Release, needs: Needs) -> Recipe:
        key = release.version, release.builds[:1], needs
        with self._locks.setdefault(key, threading.Lock()), self._remembering(key):
            if key not in self._known:
                self._known[key] = self._with_projects(release, needs)
        return self._known[key]

    @contextmanager
    def open(
        self, recipe: Recipe, whole_because: str = "", need: headers.Need = "none"
    ) -> Iterator[Environment]:
        """A slim build, unless there is a reason for a whole one."""
        whole_because = whole_because or self._why_not_slim(recipe)
        with ExitStack() as held:
            try:
                with self._remembering((recipe.identity, bool(whole_because), need)):
                    projects = {
                        project.name: held.enter_context(self._projects.layer(project, recipe))
                        for project in recipe.projects
                    }
                    kind: Kind = "whole" if whole_because else "slim"
                    opening = self._environments.open(recipe, kind, projects, need)
                    environment = held.enter_context(opening)
            except NotSlim as error:
                self._give_up_slim(recipe, str(error))
                yield held.enter_context(self.open(recipe, str(error)))
            else:
                yield replace(environment, whole_because=whole_because)

    def is_healthy(self, environment: Environment, *, again: bool = False) -> bool:
        """Prove that it works before a script is blamed. If not, it must be opened again.

        The check costs an import of torch, which a script that passes has made needless.
        """
        recipe, passed = environment.recipe, environment.torch.folder / "healthy"
        if passed.exists() and not again:
            return True
        with self._remembering((recipe.identity, environment.kind == "whole")):
            with self._cache.work_folder() as work:
                code = health.COMPUTES if environment.kind == "slim" else health.IMPORTS
                problem = health.problem_with(environment.venv(work), code, NO_GPU)
            if not problem:
                with suppress(FileNotFoundError):  # another run has found it damaged
                    passed.touch()
            elif (
                (passed.exists() or (passed.parent / _PASSED).exists())
                and not self._offline
                and not self._was_just_built(environment)
            ):
                # It worked once, so this is damage that a seal misses, such as to bytecode.
                for layer in environment.layers:
                    self._cache.discard(layer, even_if_intact=True)
            elif environment.kind == "slim":
                self._give_up_slim(recipe, f"the slim build failed its health check: {problem}")
            else:
                raise Unavailable(f"it does not import here: {problem}")
        return not problem

    def note_a_pass(self, environment: Environment) -> None:
        with suppress(OSError):
            (environment.torch.folder / _PASSED).touch()

    def _was_just_built(self, environment: Environment) -> bool:
        return environment.torch.folder.name in self._cache.built

    def _give_up_slim(self, recipe: Recipe, reason: str) -> None:
        write_json(self._not_slim_note(recipe), [time.time(), reason])
        self._progress.say(f"torch {recipe.build.release} must be whole: {reason}")

    def require_gpu(self, environment: Environment) -> None:
        """A build that has no code for this GPU would fail every script."""
        identity = environment.recipe.identity
        if identity not in self._launches_on_gpu:
            with self._remembering((identity, "gpu")), self._cache.work_folder() as work:
                venv = environment.venv(work)
                if problem := health.problem_with(venv, health.LAUNCHES_ON_GPU, driver_variables()):
                    raise Unavailable(f"this build cannot use the GPU: {problem}")
            self._launches_on_gpu.add(identity)

    def _with_projects(self, release: Release, needs: Needs) -> Recipe:
        projects = []
        for package in needs.projects:
            needs, builder = needs.within(package.requires_python), None
            if package.torch_builders is not None:
                tools = replace(needs, requirements=package.torch_builders)
                builder = self._recipes.get(release, tools)
                needs = needs.within(
                    f"=={python_name(parse_python(builder.interpreter.version))}.*"
                )
            projects.append(self._describe(package, builder, release, needs))
            needs = needs.within(projects[-1].requires_python)
        return self._recipes.get(release, needs, tuple(projects))

    def _describe(
        self, package: LocalPackage, builder: Recipe | None, release: Release, needs: Needs
    ) -> Project:
        """One build with the host's Python usually serves all, but its failure decides nothing."""
        try:
            with self._remembering((package, builder and builder.identity)):
                return self._projects.describe(package, builder)
        except Unavailable:
            if builder or package.wheel:
                raise
        interpreter = self._recipes.interpreter(release, needs)
        with self._remembering((package, interpreter)):
            return self._projects.describe(package, None, interpreter)

    def _why_not_slim(self, recipe: Recipe) -> str:
        if recipe.build.source == "own":
            return "it is your own build"
        for project in recipe.projects:
            if project.builder and (project.package.compiles or not project.pure):
                return f"{project.name} compiles against torch"
        if not standins.are_possible():
            return "slim builds need Linux on x86_64 and a C compiler"
        for pin in recipe.pins:
            if not pin.gpu_only and contents.is_gpu_package(pin.name):
                return f"{pin.name} was asked for"
        when, reason = read_json(self._not_slim_note(recipe)) or (0, "")
        return str(reason) if time.time() - when < _NOT_SLIM_SECONDS else ""

    def _not_slim_note(self, recipe: Recipe) -> Path:
        return self._root / "not-slim" / f"{recipe.identity}.json"

    @contextmanager
    def _remembering(self, key: object) -> Iterator[None]:
        if key in self._failed:
            raise copy.copy(self._failed[key])
        try:
            yield
        except Unavailable as error:
            if not interrupt.is_ahead():  # the search may still need it, and deserves a try
                self._failed[key] = copy.copy(error)  # without its traceback
            raise
