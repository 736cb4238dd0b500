"""What a finished run left behind, before it is judged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwhen.model.case import Case
from torchwhen.running.code import Code

Event = dict[str, Any]

FATAL = "Fatal Python error"  # how faulthandler begins the stacks of a crash


@dataclass(frozen=True)
class Trace:
    status: int  # negative for a signal
    stopped: str | None  # the limit at which it was stopped: timeout, memory or import
    peak_bytes: int  # of its largest process
    stdout: str
    stderr: str
    stdout_is_whole: bool
    code: Code
    events: list[Event]  # of the script's own process or deciding rank, or of all of a command's
    others: list[Event]  # of the other processes of a script
    stacks: str  # from faulthandler
    others_stacks: list[str]  # of the processes that it started, oldest first
    killed_for_memory: bool

    def event(self, name: str) -> Event | None:
        return next((event for event in reversed(self.events) if event["event"] == name), None)

    def everywhere(self, *names: str) -> list[Event]:
        return [event for event in (*self.events, *self.others) if event["event"] in names]


def read_trace(
    ended: dict[str, Any],
    events: list[Event],
    folder: Path,
    case: Case,
    script: Path,
    roots: list[Path],
) -> Trace:
    """`ended` is the supervisor's answer, `folder` has the stacks, and `roots` are as for Code."""
    pid = next((event["pid"] for event in events if event["event"] == "started"), None)
    if rank := _deciding_rank(events):
        pid, status = rank
        ended = ended | {"status": ended["status"] if status is None else status}
    files = sorted(folder.glob("stacks.*"), key=lambda file: file.stat().st_mtime_ns)
    stacks = {file.suffix[1:]: text for file in files if (text := file.read_text(errors="replace"))}
    own = stacks.pop(str(pid), "")
    if case.command and stacks and (ended["stopped"] or not 0 <= ended["status"] <= 128):
        own = stacks.popitem()[1]  # the signal that ended the command came last
    torch = next((event["folder"] for event in events if event["event"] == "importing"), None)
    return Trace(
        **ended,
        code=Code(case, script, roots, torch),
        events=[event for event in events if case.command or event["pid"] == pid],
        others=[event for event in events if not case.command and event["pid"] != pid],
        stacks=own,
        others_stacks=list(stacks.values()),
    )


def _deciding_rank(events: list[Event]) -> tuple[int, int | None] | None:
    """The process that stands for a distributed run, and its status if it failed.

    When one rank fails, the others lose their connection and fail too, and may be quicker to end.
    """
    ranks: list[int] = next((e["pids"] for e in events if e["event"] == "ranks"), [])
    statuses = {e["rank"]: e["status"] for e in events if e["event"] == "rank-ended"}
    failed = [pid for pid, status in statuses.items() if status]
    if not failed:
        waiting = [pid for pid in ranks if pid not in statuses]
        return ((waiting or ranks)[0], None) if ranks else None
    raised = [e["pid"] for e in events if e["event"] == "raised" and e["pid"] in ranks]
    crashed = [pid for pid in failed if statuses[pid] < 0 and pid not in raised]
    if crashed or not raised:
        pid = (crashed or failed)[0]
        return pid, statuses[pid]
    return raised[0], 1
