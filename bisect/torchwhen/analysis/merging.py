"""Several runs' data become one matrix: shards first, then devices. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from packaging.version import Version

from torchwhen.analysis.findings import in_table
from torchwhen.analysis.replay import replay_row
from torchwhen.analysis.shards import Part, shard_releases
from torchwhen.common.errors import BadInput
from torchwhen.common.text import ranges
from torchwhen.model.results import CaseInfo, Device, Matrix, Shard

_SEVERAL_HOSTS = (
    "Each shard measured on its own host. Steps come from one shard's interleaved runs; do not"
    " compare the times of releases in different shards."
)


def merge(matrices: Sequence[Matrix]) -> Matrix:
    """The same data given twice counts once."""
    distinct = _distinct(matrices)
    if len(distinct) == 1:
        return distinct[0]
    sharded: dict[frozenset[Device], list[Matrix]] = defaultdict(list)
    for matrix in distinct:
        if matrix.shard:
            sharded[frozenset(matrix.devices)].append(matrix)
    runs = [*map(merge_shards, sharded.values()), *(m for m in distinct if not m.shard)]
    return runs[0] if len(runs) == 1 else merge_devices(runs)


def merge_shards(matrices: Sequence[Matrix]) -> Matrix:
    """What the unsharded run would have given. A missing shard's releases have no cells."""
    first, shards = matrices[0], _matching_shards(matrices)
    any_shard = next(iter(shards.values()))
    parts = [Part(index + 1, any_shard.count) for index in range(any_shard.count)]
    blocks = {part: shard_releases(first.releases, part) for part in parts}
    owners = {name: part.index for part, block in blocks.items() for name in block}
    try:
        rows = [
            replay_row(
                dict(zip(shards, records, strict=True)),
                owners,
                bisect=any_shard.bisect,
                threshold=any_shard.threshold,
            )
            for records in zip(*(shard.rows for shard in shards.values()), strict=True)
        ]
    except ValueError, LookupError:
        raise BadInput("A shard's data is damaged. Run the shards again.") from None
    notes = _distinct(note for shard in shards.values() for note in shard.notes)
    if missing := [part for part in parts if part.index not in shards and blocks[part]]:
        lost = ranges([name for part in missing for name in blocks[part]], first.releases)
        which = ", ".join(map(str, missing))
        noun = "shards" if missing[1:] else "shard"
        notes.append(f"Not run: {lost}. This report lacks {noun} {which}.")
    if len(shards) > 1 and any(case.kernel for case in first.cases):
        notes.append(_SEVERAL_HOSTS)
    whole = first.having(
        host=_hosts(matrices), notes=tuple(notes), shard=None, baseline=None, news=()
    )
    return in_table(whole, rows)


def merge_devices(runs: Sequence[Matrix]) -> Matrix:
    """Each device's results come from the run in which that device ran something."""
    cases: dict[str, CaseInfo] = {}
    for case in (case for run in runs for case in run.cases):
        if cases.setdefault(case.name, case) != case:
            raise BadInput(f"These are runs of different matrices: they differ in {case.name}.")
    sources: dict[Device, Matrix] = {}
    for device in sorted({device for run in runs for device in run.devices}):
        having = [run for run in runs if device in run.devices]
        ran = [
            run
            for run in having
            if any(c.device == device and c.outcome != "unavailable" for c in run.cells)
        ]
        if len(ran) > 1:
            raise BadInput(
                f"Two of these runs have results for {device}. Give one run, or one set of shards,"
                " for each device; --baseline compares two runs."
            )
        sources[device] = (ran or having)[0]
    chosen = sources.items()
    return Matrix(
        date=max(run.date for run in runs),
        host=_hosts(sources.values()),
        releases=tuple(sorted({name for run in runs for name in run.releases}, key=Version)),
        devices=tuple(sources),
        cases=tuple(cases.values()),
        findings=tuple(f for device, run in chosen for f in run.findings if f.device == device),
        notes=tuple(_distinct(note for run in runs for note in run.notes)),
        support=tuple(s for device, run in chosen for s in run.support if s.device == device),
        cells=tuple(c for device, run in chosen for c in run.cells if c.device == device),
    )


def _matching_shards(matrices: Sequence[Matrix]) -> dict[int, Shard]:
    """By index, in order."""
    given = [(matrix, matrix.shard) for matrix in matrices if matrix.shard]
    first_matrix, first = given[0]
    shards: dict[int, Shard] = {}
    for matrix, shard in given:
        both = f"Shards {first.index}/{first.count} and {shard.index}/{shard.count}"
        ours, theirs = (
            {"shard counts": s.count, **s.fingerprints, "use of --no-bisect": s.bisect}
            for s in (first, shard)
        )
        if differing := next((name for name in ours if ours[name] != theirs.get(name)), None):
            raise BadInput(f"{both} are of different matrices: they differ in their {differing}.")
        odd = set(first_matrix.releases) ^ set(matrix.releases)
        odd = odd or {name for name, _ in _known(first) ^ _known(shard)}
        if odd:
            raise BadInput(
                f"{both} saw different releases: only one has {', '.join(sorted(odd))}. Give them"
                " the same --releases; if a release came out meanwhile, run them again."
            )
        if shard.index in shards:
            raise BadInput(f"There are two runs of shard {shard.index}/{shard.count}. Give one.")
        shards[shard.index] = shard
    return dict(sorted(shards.items()))


def _known(shard: Shard) -> set[tuple[str, Device]]:
    return {(name, row.device) for row in shard.rows for name in row.releases}


def _hosts(matrices: Iterable[Matrix]) -> str:
    return "; ".join(sorted({matrix.host for matrix in matrices}))


def _distinct[T](items: Iterable[T]) -> list[T]:
    """For records, which hold dictionaries and so have no hash."""
    listed = list(items)
    return [item for position, item in enumerate(listed) if item not in listed[:position]]
