"""From a project's cells to the range of torch that it works on."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwhen.common.text import plural, ranges, some_of
from torchwhen.model.release import is_tagged
from torchwhen.model.results import Cell, Device, Support


def find_support(
    cells: Sequence[Cell], device: Device, known: Sequence[str], asked: Collection[str], newest: str
) -> Support:
    """`known` are all the releases in order. The whole command was due to run on those `asked`."""
    tagged = [name for name in known if is_tagged(Version(name))]
    ends = [position for position, name in enumerate(tagged) if name in asked]
    names = tagged[ends[0] : ends[-1] + 1] if ends else []
    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        rows[cell.case][cell.release] = cell
    ran = {cell.release for cell in cells if cell.attempts and cell.release in asked}
    passed = {cell.release for cell in cells if cell.outcome == "pass"}
    hopeless = {
        test
        for test, row in rows.items()
        if len(ran) > 1 and passed and not any(_is_fine(row[n]) for n in ran if n in row)
        if "::" in test and all(c.outcome not in ("pass", "unsupported") for c in row.values())
    }
    barred = {name: False for name in names if name in asked and name not in passed}
    patterns = {
        frozenset(({name: _is_fine(cell) for name, cell in row.items()} | barred).items())
        for test, row in rows.items()
        if test not in hopeless
    }
    failing = {name for pattern in patterns for name in _not_vouched_for(names, dict(pattern))}
    works = {Version(name): bool(patterns) and name not in failing for name in names}
    declared = next((cell.setup.declared_torch for cell in cells if cell.setup), None)
    notes = []
    if hopeless:
        tests = plural(len(hopeless), "test")
        first = some_of(sorted(hopeless), 1)
        notes.append(f"The range ignores {tests} that failed on every release: {first}.")
    if unrun := [name for name in names if name in asked and name not in ran]:
        notes.append(f"The range leaves out what did not run: {ranges(unrun, known)}.")
    if inferred := [n for n in names if works[Version(n)] and n not in asked]:
        notes.append(
            f"Not run in full, and taken to work as their neighbours do: {ranges(inferred, known)}."
        )
    allowed = SpecifierSet(declared or "")
    if beyond := [n for n in known if n in ran and not allowed.contains(n, prereleases=True)]:
        notes.append(f"The declared torch{declared} was overridden to run {', '.join(beyond)}.")
    seen_to_fail = {
        Version(cell.release)
        for cell in cells
        if cell.attempts and not _is_fine(cell) and cell.case not in hopeless
    }
    supported = specifier(works, seen_to_fail)
    if supported is not None:
        notes += _open_ends(works, seen_to_fail, Version(newest))
    return Support(device=device, supported=supported, declared=declared, notes=tuple(notes))


def specifier(works: dict[Version, bool], seen_to_fail: Collection[Version]) -> str | None:
    """Admits the releases that work. It has a bound only where one beyond was seen to fail.

    Empty if it admits every release, and None if none works.
    """
    good = [version for version, fine in works.items() if fine]
    if not good:
        return None
    parts = [f">={_short(good[0])}"] if any(bad < good[0] for bad in seen_to_fail) else []
    inside = [version for version in works if good[0] <= version <= good[-1]]
    for (major, minor), group in groupby(inside, lambda version: version.release[:2]):
        patches = list(group)
        bad = [version for version in patches if not works[version]]
        parts += [f"!={major}.{minor}.*"] if bad == patches else [f"!={version}" for version in bad]
    if any(bad > good[-1] for bad in seen_to_fail):
        after = next((version for version in works if version > good[-1]), None)
        parts.append(f"<{_short(after)}" if after else f"<={good[-1]}")
    return ",".join(parts)


def _open_ends(
    works: dict[Version, bool], seen_to_fail: Collection[Version], newest: Version
) -> Iterator[str]:
    good = [version for version, fine in works.items() if fine]
    if not any(bad < good[0] for bad in seen_to_fail):
        yield f"The range has no floor: nothing is known of releases before {good[0]}."
    if good[-1] < newest and not any(bad > good[-1] for bad in seen_to_fail):
        yield f"The range has no cap: nothing is known of releases after {good[-1]}."


def _is_fine(cell: Cell) -> bool:
    return cell.outcome == "pass" or cell.was_skipped


def _not_vouched_for(names: Sequence[str], fine: dict[str, bool]) -> Iterator[str]:
    """A release with no cell needs a fine one as its nearest on both sides."""
    for order in (names, names[::-1]):
        nearest = False
        for name in order:
            if not (nearest := fine.get(name, nearest)):
                yield name


def _short(version: Version) -> str:
    return str(version) if version.micro else f"{version.major}.{version.minor}"
