"""Where nightlies fit among the releases of a bisect."""

from collections.abc import Sequence

from torchwhen.model.release import Release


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


def between(before: Release, after: Release, nightlies: Sequence[Release]) -> list[Release]:
    """Those that can narrow a boundary between two releases."""
    if before.is_nightly or after.is_nightly or before.path or after.path:
        return []
    return [n for n in nightlies if before.version < n.version < after.version]
