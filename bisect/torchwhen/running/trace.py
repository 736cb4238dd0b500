"""What a finished run left behind, before it is judged."""

from dataclasses import dataclass
from typing import Any

from torchwhen.running.code import Code

Event = dict[str, Any]


@dataclass(frozen=True)
class Trace:
    status: int  # negative for a signal
    stopped: str | None  # the limit at which it was stopped: timeout, memory or import
    peak_bytes: int  # of its largest process
    stdout: str
    stderr: str
    stdout_is_whole: bool
    code: Code
    events: list[Event]  # of the script's own process, or of all of a command's
    others: list[Event]  # of the processes that a script started
    stacks: str  # from faulthandler
    killed_for_memory: bool

    def event(self, name: str) -> Event | None:
        return next((event for event in reversed(self.events) if event["event"] == name), None)
