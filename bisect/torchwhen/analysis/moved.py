"""What the verdict on a script that was written for CUDA is worth on the CPU."""

from torchwhen.analysis.row import Search
from torchwhen.model.results import Verdict


def qualify(done: Search, verdict: Verdict) -> Verdict:
    if not done.row.job.case.moved_to_cpu:
        return verdict
    note = "The script was written for CUDA, and was changed to run on the CPU."
    passed = any(cell.outcome == "pass" for cell in verdict.cells)
    if verdict.changes or not passed:
        return verdict.having(notes=(note, *verdict.notes))
    return verdict.having(
        status="inconclusive",
        summary="It needs a GPU: on the CPU, nothing shows. Run it on one, with --device cuda.",
        notes=(note, f"On the CPU: {verdict.summary}", *verdict.notes),
    )
