"""Rule out Python and the other packages as the cause of a change, or name them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchwhen.analysis.row import Holds, Row, Search
from torchwhen.attempts.lab import Surroundings
from torchwhen.common.errors import Unavailable
from torchwhen.envs.companions import COMPANIONS
from torchwhen.envs.recipe import origin_of
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import parse_python, python_name
from torchwhen.model.results import Change, Finding
from torchwhen.model.signatures import alike, is_reworded
from torchwhen.releases import cuda
from torchwhen.releases.sources import SOURCE_NAMES
from torchwhen.search.history import Answer, Boundary


@dataclass(frozen=True)
class _Rivalry:
    shared: str = ""
    rivals: tuple[str, ...] = ()
    to_blame: bool = False  # the change went away with the rivals


def weigh(search: Search, finding: Finding) -> Finding:
    holds = search.holds or functools.partial(_holds, search.row, search.answer)
    torchs: list[Change] = []
    others: list[Change] = []
    for boundary, change in zip(search.answer.boundaries, finding.changes, strict=True):
        rivalry = _rivalry(search.row, boundary, holds)
        weighed = change.having(shared=rivalry.shared, rivals=rivalry.rivals)
        (others if rivalry.to_blame else torchs).append(weighed)
    notes = [
        f"The change between {change.before} and {change.after} follows"
        f" {'; '.join(change.rivals)}: it goes away when both sides share that, so torch is not"
        " blamed. Pin a package with --with, or Python with `requires-python`."
        for change in others
    ]
    if others and not torchs:
        finding = finding.having(status="inconclusive", summary=notes.pop(0))
    return finding.having(
        changes=tuple(torchs), not_torchs=tuple(others), notes=(*notes, *finding.notes)
    )


def _rivalry(row: Row, boundary: Boundary, holds: Holds) -> _Rivalry:
    sides = boundary.before, boundary.after
    if not all(row.typical(side).ran for side in sides):
        return _Rivalry()
    before, after = (_parts(row, side) for side in _surroundings(row, sides).values())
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
            return _Rivalry(", ".join(f"{name} {parts[name]}" for name in traded), named(left))
        if verdict is False:  # the failure may need both the new torch and the new package
            suspects = traded
    return _Rivalry(rivals=named(suspects or differing), to_blame=bool(suspects))


def trades(
    row: Row, sides: tuple[int, int]
) -> Iterator[tuple[int, Job, dict[str, str], list[str]]]:
    """Ways to run one side in the other's surroundings; those that leave least different first."""
    partial, around = [], _surroundings(row, sides)
    differing = _differing(*(_parts(row, side) for side in around.values()))
    for side, other in (sides, sides[::-1]) if differing else ():
        python = parse_python(around[other].python)
        preferred = tuple(sorted((k, v) for k, v in around[other].dependencies.items() if v))
        origin = origin_of(around[other].build)
        needs = replace(row.job.needs, oldest_python=python, newest_python=python)
        job = replace(row.job, needs=replace(needs, preferred=preferred, origin=origin))
        try:
            parts = _parts(row, row.lab.surroundings(job, row.releases[side]))
        except Unavailable:
            continue
        left = [name for name in _differing(parts, _parts(row, around[other])) if name in differing]
        if not left:
            yield side, job, parts, left
        elif len(left) < len(differing):
            partial.append((side, job, parts, left))
    yield from sorted(partial, key=lambda trade: len(trade[3]))


def _surroundings(row: Row, sides: tuple[int, int]) -> dict[int, Surroundings]:
    return {side: row.lab.surroundings(row.job, row.releases[side]) for side in sides}


def _parts(row: Row, side: Surroundings) -> dict[str, str]:
    parts = {"Python": python_name(parse_python(side.python))}
    if side.build.source != "own":
        parts["wheels from"] = SOURCE_NAMES[side.build.source]
    if row.job.device == "cuda" and (variant := cuda.variant_of(side.build)):
        parts["CUDA variant"] = variant
    return parts | {n: v for n, v in side.dependencies.items() if n not in COMPANIONS}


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


def _holds(row: Row, answer: Answer, boundary: Boundary, side: int, shared: Job) -> bool | None:
    """Whether one side still behaves as it did, or now as the other side does."""
    other = boundary.before + boundary.after - side
    own, others = (row.typical(position, answer.followed) for position in (side, other))

    def same(a: Attempt, b: Attempt) -> bool:
        return alike(a, b) and answer.same(a.stdout, b.stdout)

    # The passing side's count is what it took to trust that the failure is absent.
    count = max(len(row.history.attempts[position]) for position in (side, other))
    if own.outcome == others.outcome or "timeout" in (own.outcome, others.outcome):
        count = min(count, 3)
    attempt = own
    for number in range(count):
        if number:  # the first has passed, so the others probably will
            row.lab.expect([(shared, row.releases[side], count)])
        attempt = row.attempt_as(shared, side, number, "on the other side's Python and packages")
        if attempt.outcome != "pass":
            break
    if same(attempt, others):
        return False
    # Python words some of its own errors differently from one version to the next.
    return True if same(attempt, own) or is_reworded(attempt, own) else None
