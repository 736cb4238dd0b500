"""Rule out Python and the other packages as the cause of a change, or name them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torchwhen.analysis.row import Row
from torchwhen.common.errors import Unavailable
from torchwhen.envs.companions import COMPANIONS
from torchwhen.envs.recipe import Recipe, origin_of
from torchwhen.model.job import Job
from torchwhen.model.release import parse_python, python_name
from torchwhen.releases import cuda
from torchwhen.releases.sources import SOURCE_NAMES
from torchwhen.search.history import Boundary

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
    before, after = (_parts(row, recipe) for recipe in _recipes(row, sides).values())
    differing = _differing(before, after)
    fixed = tuple(_build_differences(row, boundary, differing))

    def named(names: list[str]) -> tuple[str, ...]:
        return *(f"{name} {before[name]} to {after[name]}" for name in names), *fixed

    suspects: list[str] = []
    # One run shows that a failure is still there, but it takes several to trust a pass.
    cheaper_first = sides if boundary.kind == "fixed" else (boundary.after, boundary.before)
    for side, job, parts, left in trades(row, cheaper_first):
        verdict = holds(boundary, side, job)
        traded = [name for name in differing if name not in left]
        if verdict:
            return Rivalry(", ".join(f"{name} {parts[name]}" for name in traded), named(left))
        if verdict is False:  # the failure may need both the new torch and the new package
            suspects = traded
    return Rivalry(rivals=named(suspects or differing), to_blame=bool(suspects))


def trades(
    row: Row, sides: tuple[int, int]
) -> Iterator[tuple[int, Job, dict[str, str], list[str]]]:
    """Ways to run one side in the other's surroundings; those that leave least different first."""
    partial, recipes = [], _recipes(row, sides)
    differing = _differing(*(_parts(row, recipe) for recipe in recipes.values()))
    for side, other in (sides, sides[::-1]) if differing else ():
        python = parse_python(recipes[other].interpreter.version)
        preferred = tuple(sorted((k, v) for k, v in recipes[other].dependencies.items() if v))
        origin = origin_of(recipes[other].build)
        needs = replace(row.job.needs, oldest_python=python, newest_python=python)
        job = replace(row.job, needs=replace(needs, preferred=preferred, origin=origin))
        try:
            parts = _parts(row, row.lab.executor.recipe(job, row.releases[side]))
        except Unavailable:
            continue
        left = [
            name for name in _differing(parts, _parts(row, recipes[other])) if name in differing
        ]
        if not left:
            yield side, job, parts, left
        elif len(left) < len(differing):
            partial.append((side, job, parts, left))
    yield from sorted(partial, key=lambda trade: len(trade[3]))


def _recipes(row: Row, sides: tuple[int, int]) -> dict[int, Recipe]:
    return {side: row.lab.executor.recipe(row.job, row.releases[side]) for side in sides}


def _parts(row: Row, recipe: Recipe) -> dict[str, str]:
    parts = {"Python": python_name(parse_python(recipe.interpreter.version))}
    if recipe.build.source != "own":
        parts["wheels from"] = SOURCE_NAMES[recipe.build.source]
    if row.job.device == "cuda" and (variant := cuda.variant_of(recipe.build)):
        parts["CUDA variant"] = variant
    return parts | {n: v for n, v in recipe.dependencies.items() if n not in COMPANIONS}


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    """A package that only one side has is there because its torch asked for it."""
    return [name for name in one if name in other and one[name] != other[name]]


def _build_differences(row: Row, boundary: Boundary, differing: list[str]) -> Iterator[str]:
    """What came with the wheel, and so cannot be traded."""
    before, after = row.typical(boundary.before).setup, row.typical(boundary.after).setup
    if not (before and after):
        return
    if "own" in (before.source, after.source):
        yield "how your own build was compiled"
    for name in sorted(COMPANIONS & before.dependencies.keys() & after.dependencies.keys()):
        if before.dependencies[name] != after.dependencies[name]:
            yield f"{name} {before.dependencies[name]} to {after.dependencies[name]}"
    if row.job.device == "cuda" and before.cuda != after.cuda and "CUDA variant" not in differing:
        yield f"CUDA {before.cuda} to {after.cuda}"
