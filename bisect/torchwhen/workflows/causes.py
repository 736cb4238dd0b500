"""`explain`: a bisect, and then the cause within each change."""

from torchwhen.analysis.cause.explaining import explain_change
from torchwhen.analysis.verdicts import Stopped
from torchwhen.attempts.local import LocalLab
from torchwhen.common.errors import BadInput
from torchwhen.model.case import Case
from torchwhen.model.results import Verdict
from torchwhen.workflows.bisecting import bisect_case
from torchwhen.workflows.session import Session

DEFAULT_BUDGET_SECONDS = 180.0


def explain_case(
    session: Session[LocalLab], case: Case, good: str | None, bad: str | None
) -> Verdict:
    if session.options.runner != "local":
        raise BadInput("`explain` runs with the local runner only.")
    search, verdict = bisect_case(session, case, good, bad)
    changes = list(verdict.changes)
    budget = session.options.budget or DEFAULT_BUDGET_SECONDS
    for at, change in enumerate(changes):
        assert search
        session.progress.say(f"Looking for the cause between {change.before} and {change.after}")
        try:
            with session.lab.cache.work_folder() as scratch:
                cause = explain_change(search, change, session.lab.attempt_aside, scratch, budget)
        except KeyboardInterrupt:
            raise Stopped(session.redacted(verdict)) from None
        changes[at] = change.having(cause=cause)
        verdict = verdict.having(changes=tuple(changes))
    return verdict
