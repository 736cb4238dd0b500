"""The first stage of torch.compile that shows a change."""

from torchwhen.analysis.cause.culprit import Culprit, not_found
from torchwhen.analysis.cause.sides import Sides
from torchwhen.model.cause import Cause, Stage

_BACKENDS: dict[str, Stage] = {"eager": "dynamo", "aot_eager": "aot-autograd"}


def find(sides: Sides) -> Culprit | None:
    """None if the script compiles nothing, or shows the change without compiling too."""
    if "compile" not in sides.job.case.source and not sides.job.case.command:
        return None
    plain = sides.watch(sides.bad, backend="none")
    if not (compiled := plain.notes("compiled")) or sides.shows(plain.attempt):
        return None
    if sides.step:  # without inductor, compiled code is as slow as the rest
        return not_found("No call was found: the cost of compiled code is not taken apart.")
    if sides.repeats > 1 or not sides.shows(sides.watch(sides.bad).attempt):
        return not_found("No stage was found: the change does not show in every run.")
    stage: Stage = "inductor"
    for backend, its_stage in _BACKENDS.items():
        shows = sides.shows(sides.watch(sides.bad, backend=backend).attempt)
        if shows is None:
            return not_found(f"No stage was found: with backend={backend!r} it fails otherwise.")
        if shows:
            stage = its_stage
            break
    place = compiled[0] if len({(n["file"], n["line"]) for n in compiled}) == 1 else {}
    cause = Cause(call="torch.compile", phase="forward", stage=stage)
    return Culprit(cause.having(line=place.get("line"), file=place.get("file", "")))
