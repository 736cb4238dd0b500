"""The call that is to blame, with all that the probe said of it."""

from dataclasses import dataclass, field

from torchwhen.analysis.cause.sides import Note
from torchwhen.model.cause import Cause, Difference, Phase


@dataclass(frozen=True)
class Culprit:
    cause: Cause
    note: Note = field(default_factory=dict)  # it may hold the user's data, so is never shown

    @property
    def invocation(self) -> Note | None:
        """What it takes to make the call again, if all its arguments could be written down."""
        found = self.note.get("invocation")
        is_whole = found and None not in (*found["args"], *found["kwargs"].values())
        return found if is_whole else None


def blame(note: Note, difference: Difference, phase: Phase = "forward") -> Culprit:
    """Beneath one of torch's Python functions, it is that function which the user called."""
    through_python = note["entry"] and not (note["in_a_module"] and note.get("call"))
    cause = Cause(
        call=note["entry"] if through_python else note["call"],
        line=note["line"],
        phase=phase,
        file=note["file"],
        difference=difference,
        module=note.get("module", ""),
        inputs=note.get("inputs", ()),
    )
    return Culprit(cause, note)


def not_found(why: str) -> Culprit:
    return Culprit(Cause(notes=(why,)))


COULD_NOT_LOOK = not_found("No call was found: when its calls are watched, it behaves otherwise.")
