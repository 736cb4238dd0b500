"""The call at which a run raises, crashes or hangs."""

from torchwhen.analysis.cause import one_call
from torchwhen.analysis.cause.culprit import COULD_NOT_LOOK, Culprit, blame, not_found
from torchwhen.analysis.cause.forking import Forks
from torchwhen.analysis.cause.sides import Note, Sides, Watched
from torchwhen.inside.probes.marks import BACKWARD, DONE, MARK
from torchwhen.model.attempt import Attempt
from torchwhen.model.cause import Phase

_MOST_TRIED = 300


def find(sides: Sides, forks: Forks) -> Culprit | None:
    """None if it is the script's own check that fails, so that its values must be compared."""
    if sides.seen_bad.outcome == "wrong":
        return None
    run = sides.watch(sides.bad, "describe")
    if not sides.shows(run.attempt):
        if sides.seen_bad.outcome == "crash":  # where damage shows depends on the heap
            return _crashing_alone(run, forks, None) or COULD_NOT_LOOK
        return COULD_NOT_LOOK
    if run.attempt.outcome == "error":
        return _raising(sides, run)
    last = _last_call(sides, run)
    if run.attempt.outcome != "crash":
        return last or not_found("No call was found: it stops outside any call to torch.")
    if alone := _crashing_alone(run, forks, last):
        return alone
    # An earlier call may have damaged the memory that this one tripped over.
    where = f"in {last.cause.call} at line {last.cause.line}" if last else "outside any call"
    return not_found(f"No call was found: it crashes {where}, but no call crashes by itself.")


def _raising(sides: Sides, run: Watched) -> Culprit | None:
    raised = next((n for n in run.notes("raised") if n["type"] == run.attempt.cause), None)
    if raised and "key" in raised:
        return _described(sides, run, raised["key"], raised["number"], raised["phase"])
    return blame(raised, "failure") if raised and raised["entry"] else None


def _last_call(sides: Sides, run: Watched) -> Culprit | None:
    for path in sorted(run.folder.glob("process-*/mark")):
        index, number, state = MARK.unpack(path.read_bytes())
        if index < 0:
            continue
        site = run.sites(path.parent)[index]
        # One of torch's Python loops may go on for ever between its calls.
        loops = run.attempt.outcome == "timeout" and site["entry"] and not site["in_a_module"]
        if state != DONE or loops:
            if run.attempt.outcome == "timeout" and not _is_stuck_in(site, run.attempt, state):
                return None
            return _described(
                sides, run, site["key"], number, "backward" if state == BACKWARD else "forward"
            )
    return None


def _is_stuck_in(site: Note, attempt: Attempt, state: int) -> bool:
    """A loop of the user's own that never ends is at some call too, when time runs out."""
    return state == BACKWARD or site["line"] in attempt.lines


def _described(sides: Sides, run: Watched, key: str, number: int, phase: Phase) -> Culprit:
    def wanted(watched: Watched) -> Note | None:
        return next(
            (n for n in watched.notes("call") if (n["key"], n["number"]) == (key, number)), None
        )

    site = next(site for site in run.notes("site") if site["key"] == key)
    note = wanted(run)
    if not note and run.attempt.outcome != "timeout":
        note = wanted(sides.watch(sides.bad, "describe", wanted=[key, number]))
    return blame(note or site, "failure", phase)


def _crashing_alone(run: Watched, forks: Forks, last: Culprit | None) -> Culprit | None:
    """The one call that crashes by itself on the bad side, and not on the good."""
    earlier = [blame(note, "failure") for note in run.notes("call")[::-1][:_MOST_TRIED]]
    backward = [
        blame(each.note, "failure", "backward")
        for each in earlier
        if any(layout.requires_grad for layout in each.cause.inputs)
    ]
    for culprit in (*filter(None, [last]), *earlier, *backward):
        if one_call.failing(culprit, forks):
            return culprit
    return None
