"""Where nightlies fit among the releases of a bisect."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from torchwhen.analysis.row import Search
from torchwhen.analysis.searching import search
from torchwhen.model.release import Release
from torchwhen.model.results import Verdict


def narrow(done: Search, verdict: Verdict) -> Verdict:
    """Search the nightlies between the two sides of each change, where the index has any."""
    row, changes, cells = done.row, [], list(verdict.cells)
    for change in verdict.changes:
        before, after = row.release(change.before), row.release(change.after)
        inner = _between(before, after, row.nightlies())
        searchable = not verdict.is_of_outcomes or change.kind in ("introduced", "fixed")
        if inner and searchable and change.kind != "drift":
            good, bad = (len(inner) + 1, 0) if change.kind == "fixed" else (0, len(inner) + 1)
            question = replace(done.question, good=good, bad=bad)
            _, closer = search(replace(row, releases=[before, *inner, after]), question)
            cells += [cell for cell in closer.cells if Version(cell.release).is_devrelease]
            same = [each for each in closer.changes if each.kind == change.kind]
            if len(same) == 1 and (same[0].before, same[0].after) != (change.before, change.after):
                change = change.having(nightlies=same[0].having(tests=()))
        changes.append(change)
    if len(cells) > len(verdict.cells):
        cells.sort(key=lambda cell: (cell.case, Version(cell.release)))
    return verdict.having(changes=tuple(changes), cells=tuple(cells))


def with_nightlies(
    releases: Sequence[Release], nightlies: Sequence[Release], ends: Sequence[Release]
) -> list[Release]:
    """For a bisect that has a nightly as an end.

    Releases come from branches, so one that lies among nightlies by its version is not among
    them in history. Between two nightlies there are only nightlies.
    """
    named = [end for end in ends if end.is_nightly]
    if len(named) == 2:
        return list(nightlies)
    newest = max(release.version for release in releases if release.is_tagged)
    base = named[0].version.release
    near = (n for n in nightlies if n.version > newest or n.version.release == base)
    return sorted({*releases, *near}, key=lambda release: release.version)


def _between(before: Release, after: Release, nightlies: Sequence[Release]) -> list[Release]:
    """Those that can narrow a boundary between two releases."""
    if before.is_nightly or after.is_nightly or before.path or after.path:
        return []
    return [n for n in nightlies if before.version < n.version < after.version]
