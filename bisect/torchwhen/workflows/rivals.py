"""Rule out Python and the other packages as the cause of a change, or name them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torchwhen.envs.recipe import Recipe
from torchwhen.errors import Unavailable
from torchwhen.releases.catalog import SOURCE_NAMES
from torchwhen.releases.release import parse_python, python_name
from torchwhen.running.job import Job
from torchwhen.search.history import Boundary
from torchwhen.workflows.row import Row

# Runs one side of a boundary as the given job, which has the other side's Python and packages.
# True if the change is still there, False if it is gone, None if that cannot be told.
Holds = Callable[[Boundary, int, Job], bool | None]


@dataclass(frozen=True)
class Rivalry:
    shared: str = ""
    rivals: tuple[str, ...] = ()
    to_blame: bool = False  # the change went away with the rivals


def weigh_rivals(row: Row, boundary: Boundary, holds: Holds) -> Rivalry:
    sides = boundary.before, boundary.after
    if not all(row.typical(side).ran for side in sides):
        return Rivalry()
    recipes = {side: row.lab.executor.recipe(row.job, row.releases[side]) for side in sides}
    before, after = (_parts(recipes[side]) for side in sides)
    differing, fixed = _differing(before, after), tuple(_build_differences(row, boundary))

    def named(names: list[str]) -> tuple[str, ...]:
        return *(f"{name} {before[name]} to {after[name]}" for name in names), *fixed

    suspects: list[str] = []
    for side, job, parts, left in _trades(row, recipes, differing):
        verdict = holds(boundary, side, job)
        traded = [name for name in differing if name not in left]
        if verdict:
            return Rivalry(", ".join(f"{name} {parts[name]}" for name in traded), named(left))
        if verdict is False:  # the failure may need both the new torch and the new package
            suspects = traded
    return Rivalry(rivals=named(suspects or differing), to_blame=bool(suspects))


def _trades(
    row: Row, recipes: dict[int, Recipe], differing: list[str]
) -> Iterator[tuple[int, Job, dict[str, str], list[str]]]:
    """Ways to run one side in the other's surroundings; those that leave least different first."""
    partial = []
    for side, other in (sorted(recipes, reverse=True), sorted(recipes)) if differing else ():
        python = parse_python(recipes[other].interpreter.version)
        preferred = tuple(sorted((k, v) for k, v in recipes[other].dependencies.items() if v))
        needs = replace(row.job.needs, oldest_python=python, newest_python=python)
        job = replace(row.job, needs=replace(needs, preferred=preferred))
        try:
            parts = _parts(row.lab.executor.recipe(job, row.releases[side]))
        except Unavailable:
            continue
        left = [name for name in _differing(parts, _parts(recipes[other])) if name in differing]
        if not left:
            yield side, job, parts, left
        elif len(left) < len(differing):
            partial.append((side, job, parts, left))
    yield from sorted(partial, key=lambda trade: len(trade[3]))


def _parts(recipe: Recipe) -> dict[str, str]:
    return {"Python": python_name(parse_python(recipe.interpreter.version))} | recipe.dependencies


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    """A package that only one side has is there because its torch asked for it."""
    return [name for name in one if name in other and one[name] != other[name]]


def _build_differences(row: Row, boundary: Boundary) -> Iterator[str]:
    before, after = row.typical(boundary.before).setup, row.typical(boundary.after).setup
    if before and after and before.source != after.source:
        yield f"the wheel's source, {SOURCE_NAMES[before.source]} to {SOURCE_NAMES[after.source]}"
    if before and after and row.job.device == "cuda" and before.cuda != after.cuda:
        yield f"CUDA {before.cuda} to {after.cuda}"
