"""Give a job the packages that it turns out to need, in versions that work with each release."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest, read_json, write_json
from torchwhen.envs.distributions import requirement_for
from torchwhen.envs.environment import Environment
from torchwhen.envs.provider import Provider
from torchwhen.envs.recipe import Recipe
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.needs import Needs, package_name
from torchwhen.model.release import Release
from torchwhen.progress import Progress
from torchwhen.running.execution import Run
from torchwhen.running.imported import certain_imports, is_the_users
from torchwhen.running.inputs import NEVER_REPLAYED
from torchwhen.running.pytest_runs import summed_up
from torchwhen.running.refusals import Blame, Missing, wants_another_torch

RunOn = Callable[[Recipe], tuple[Run, Environment]]

_WHY_NOT = {
    "nothing": "the package index has no {}",
    "source": "{0} has no wheels, and is built from source only after --with {0}",
}


@dataclass(frozen=True)
class _Lesson:
    """What earlier runs of one script on one release have shown."""

    added: tuple[str, ...] = ()
    dated: tuple[str, ...] = ()  # packages that need a version of the release's own time
    futile: str = ""  # a failure that stayed the same with such versions


class Supplies:
    """Each release learns for itself, so that no result depends on which ran first."""

    def __init__(self, provider: Provider, progress: Progress) -> None:
        self._provider, self._progress = provider, progress
        self._imports: dict[object, set[str]] = {}
        self._said: set[str] = set()

    def first_needs(self, job: Job, release: Release) -> Needs:
        """With what the script certainly imports, which saves a false start."""
        needs, case = job.needs, job.case
        for remark in needs.remarks:
            self._say_once(remark)
        # Whatever else was given may provide a module under any name. Only a run can tell.
        if needs.requirements or needs.projects or any(b.installed for b in release.builds):
            return needs
        if (key := (case.source, case.folder)) not in self._imports:
            self._imports[key] = set(filter(None, map(requirement_for, certain_imports(case))))
        given = set(map(package_name, self._provider.usual_requirements(release.version)))
        imported = sorted(text for text in self._imports[key] if package_name(text) not in given)
        imports = tuple(text for text in imported if not self._why_not(text))
        if imports:
            self._say_once(f"Adding what {case.name} imports, as wheels: {', '.join(imports)}")
        return replace(needs, imports=imports)

    def first_recipe(self, job: Job, release: Release) -> Recipe:
        return self._recipe(job, release, _Lesson())

    def recipe(self, job: Job, release: Release) -> Recipe:
        return self._recipe(job, release, self._lesson(job, release))

    def run(self, job: Job, release: Release, run_on: RunOn) -> Run:
        lesson = self._lesson(job, release)
        run, environment = run_on(self._recipe(job, release, lesson))
        while run.attempt.failed:
            blame, parts = Blame(environment), _failures(run.attempt).values()
            missing = list(filter(None, map(blame.missing, parts)))
            refusing = {name for part in parts for name in blame.refusing(part)}
            if refusing.intersection(lesson.dated) and _is_a_trade(job) and not missing:
                raise Unavailable(f"it does not work with that {' and '.join(sorted(refusing))}")
            try:
                better = self._adding(job, release, lesson, missing)
                if not better and lesson.futile != _signature(run.attempt):
                    better = self._dating(job, release, lesson, refusing)
            except Unavailable as error:
                if _is_only_this_release(missing, error):
                    raise
                # Another day the index may answer otherwise.
                attempt = replace(run.attempt, detail=f"{run.attempt.detail} ({error})")
                return replace(run, attempt=_excused(attempt, blame), inputs=NEVER_REPLAYED)
            if not better:
                return replace(run, attempt=_excused(run.attempt, blame))
            again, its_environment = run_on(self._recipe(job, release, better))
            if better.added == lesson.added and _signature(again.attempt) == _signature(
                run.attempt
            ):
                lesson = replace(lesson, futile=_signature(run.attempt))
            else:
                lesson, run, environment = better, again, its_environment
            if not _is_a_trade(job):
                write_json(self._note(job, release), asdict(lesson))
        return run

    def _adding(
        self, job: Job, release: Release, lesson: _Lesson, missing: list[Missing]
    ) -> _Lesson | None:
        has = self._recipe(job, release, lesson).dependencies
        added, dated = set(lesson.added), set(lesson.dated)
        for each in missing:
            text = requirement_for(each.module)
            if not text or text in added or is_the_users(job.case, each.module):
                continue
            # A project declares its own packages; an import of its that fails is a finding.
            if package_name(text) in has or (job.case.command and not each.asked_by):
                continue
            if reason := self._why_not(text):
                raise _NotOffered(reason)
            added.add(text)
            if each.asked_by == "torch":  # it uses their insides, as they were in its day
                dated.add(package_name(text))
            asker = each.asked_by or job.case.name
            self._say_once(f"Adding what {asker} imports, as wheels: {text}")
        if len(added) == len(lesson.added):
            return None
        better = replace(lesson, added=tuple(sorted(added)), dated=tuple(sorted(dated)))
        self._recipe(job, release, better)
        return better

    def _dating(
        self, job: Job, release: Release, lesson: _Lesson, refusing: set[str]
    ) -> _Lesson | None:
        """Move as few packages as will do: the others keep the version that every release has."""
        needs = self.first_needs(job, release)
        pinned = {
            package_name(t) for t in (*needs.requirements, *needs.constraints) if _is_exact(t)
        }
        refusing = refusing - pinned - set(lesson.dated)
        if not refusing or _is_a_trade(job):
            return None
        before = self._recipe(job, release, lesson).dependencies
        # Another package may hold them at their new version.
        asked = set(map(package_name, (*needs.requirements, *needs.imports, *lesson.added)))
        for names in (refusing, refusing | asked - pinned):
            better = replace(lesson, dated=tuple(sorted({*lesson.dated, *names})))
            after = self._recipe(job, release, better).dependencies
            if any(after.get(name) != before[name] for name in refusing):
                break
        if after == before:
            return None
        self._progress.say(
            f"{_versions(refusing, before)} may not work with torch {release}. Trying packages of"
            f" that time: {_versions(refusing, after)}"
        )
        return better

    def _recipe(self, job: Job, release: Release, lesson: _Lesson) -> Recipe:
        needs = self.first_needs(job, release)
        imports = tuple(sorted({*needs.imports, *lesson.added}))
        return self._provider.recipe(release, replace(needs, imports=imports, dated=lesson.dated))

    def _why_not(self, requirement: str) -> str:
        name = package_name(requirement)
        reason = _WHY_NOT.get(self._provider.offer(name), "").format(name)
        if reason:
            self._say_once(f"Not adding {name}: {reason}")
        return reason

    def _lesson(self, job: Job, release: Release) -> _Lesson:
        match read_json(self._note(job, release)):
            case {"added": [*added], "dated": [*dated], "futile": str(futile)}:
                return _Lesson(tuple(added), tuple(dated), futile)
        return _Lesson()

    def _note(self, job: Job, release: Release) -> Path:
        case, needs = job.case, job.needs
        code = case.source, case.folder, case.command, case.project and case.project.fingerprint
        projects = [(package.source.fingerprint, package.extras) for package in needs.projects]
        asked = needs.requirements, needs.constraints, needs.python, projects
        return self._provider.notes / f"{digest(code, asked, release.version)}.lesson"

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._progress.say(line)


class _NotOffered(Unavailable):
    """No release can get the package."""


def _is_only_this_release(missing: list[Missing], error: Unavailable) -> bool:
    """A missing package of the script's own would end a search that other releases can serve."""
    return any(not each.asked_by for each in missing) and not isinstance(error, _NotOffered)


def _is_a_trade(job: Job) -> bool:
    """It asks for the packages of a boundary's other side, and would prove nothing with others."""
    return bool(job.needs.preferred)


def _is_exact(text: str) -> bool:
    requirement = Requirement(text)
    exact = (s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    return bool(requirement.url) or any(exact)


def _failures(attempt: Attempt) -> dict[str, Attempt]:
    return {name: part for name, part in (attempt.tests or {"": attempt}).items() if part.failed}


def _signature(attempt: Attempt) -> str:
    return digest({name: (a.cause, a.lines, a.message) for name, a in _failures(attempt).items()})


def _excused(attempt: Attempt, blame: Blame) -> Attempt:
    """A package that says that it wants another torch has found no bug in this one."""
    if attempt.tests:
        return summed_up(attempt, {n: _excused(test, blame) for n, test in attempt.tests.items()})
    refused = blame.refusing(attempt) and wants_another_torch(attempt)
    return replace(attempt, lacks="dependency") if refused else attempt


def _versions(names: Iterable[str], versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {versions[name]}" for name in sorted(names) if name in versions)
