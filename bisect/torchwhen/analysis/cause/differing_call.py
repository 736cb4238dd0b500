"""The first call that gives another result from the same inputs, and whose result matters."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchwhen.analysis.cause.culprit import COULD_NOT_LOOK, Culprit, blame, not_found
from torchwhen.analysis.cause.sides import Note, Sides, Watched
from torchwhen.inside.probes.marks import SKETCH
from torchwhen.model.cause import Difference

_MOST_SITES = 400
_MOST_CURED_ALONE = 4
_CLEARLY_APART = 1e-4  # of two sketches, relative to the length of what they sketch


def find(sides: Sides) -> Culprit:
    good, bad = sides.on_both("sketch")
    if (sides.shows(good.attempt), sides.shows(bad.attempt)) != (False, True):
        return COULD_NOT_LOOK
    if not (suspects := _suspects(good, bad)):
        return not_found("No call was found: every call that both sides make gives the same.")
    kept = sides.watch(sides.good, "keep", chosen=suspects, with_inputs=True)
    tested = sides.watch(sides.bad, "test", kept, chosen=suspects)
    differing = tested.notes("differs")
    if not differing:
        return not_found("No call was found: given the same inputs, each gives the same result.")
    real: dict[str, Note] = {}
    for note in (note for note in differing if note["found"]["real"]):
        real.setdefault(note["key"], note)
    rounded = {note["key"]: note for note in differing[::-1] if note["key"] not in real}
    if culprit := _curing(sides, real, rounded):
        return culprit
    if sides.shows(tested.attempt) is None:
        return COULD_NOT_LOOK
    first = blame(next(iter(real.values()), differing[0]), "result").cause
    return not_found(
        f"No call was found: {first.call} at line {first.line} gives another result, but the change"
        " stays when the good side's result is put in its place."
    )


def _curing(sides: Sides, real: dict[str, Note], rounded: dict[str, Note]) -> Culprit | None:
    """A difference is the cause only if the change goes away with the good side's results."""
    everything = dict.fromkeys([*real, *rounded])
    kept = sides.watch(sides.good, "keep", chosen=everything, with_inputs=False)

    def cures(keys: Sequence[str]) -> bool:
        chosen = dict.fromkeys(keys)
        order = {"chosen": chosen, "only_rounding": list(rounded)}
        return sides.stays_away(lambda: sides.watch(sides.bad, "cure", kept, None, **order))

    for key in list(real)[:_MOST_CURED_ALONE]:
        if cures([key]):
            return _blamed(real[key])
    if rounded and cures(list(rounded)):
        return _blamed(max(rounded.values(), key=lambda note: note["found"].get("error", 0)))
    # Several differences may each be enough. Of those, the first is to blame.
    if not (real and cures(list(everything))):
        return None
    needed = (key for key in real if not cures([other for other in everything if other != key]))
    return next((_blamed(real[key]) for key in needed), None)


def _blamed(note: Note) -> Culprit:
    found = note["found"]
    difference: Difference = "result" if found["real"] else "rounding"
    culprit = blame(note, "random" if note.get("random") else difference, note["phase"])
    return Culprit(culprit.cause.having(error=found.get("error")), note)


def _suspects(good: Watched, bad: Watched) -> dict[str, list[int]]:
    """At each site, the first call whose result differs at all, and the first that clearly does."""
    suspects: dict[str, list[int]] = defaultdict(list)
    found: set[tuple[str, bool, bool]] = set()
    expected = dict(_sketches(good))
    for (key, number, part), (form, projection, square) in _sketches(bad):
        other = expected.get((key, number, part))
        if other is None or other == (form, projection, square):
            continue
        length = math.sqrt(max(square, other[2]))
        is_clear = form != other[0] or not abs(projection - other[1]) <= _CLEARLY_APART * length
        if (kind := (key, part > 0, is_clear)) not in found and len(suspects) < _MOST_SITES:
            found.add(kind)
            suspects[key].append(number)
    return suspects


def _sketches(run: Watched) -> Iterator[tuple[tuple[str, int, int], tuple[int, float, float]]]:
    for path in sorted(run.folder.glob("process-*/sketches")):
        keys = [site["key"] for site in run.sites(path.parent)]
        for site, number, part, form, projection, square in SKETCH.iter_unpack(path.read_bytes()):
            if not site:  # the rest of the file was never written
                break
            yield (keys[site - 1], number, part), (form, projection, square)
