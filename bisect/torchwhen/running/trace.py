"""What a finished run left behind, before it is judged."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Event = dict[str, Any]


@dataclass(frozen=True)
class Trace:
    status: int  # negative for a signal
    stopped: str | None  # the limit at which it was stopped: timeout, memory or import
    peak_bytes: int  # of its largest process
    stdout: str
    stderr: str
    stdout_is_whole: bool
    script: str  # its path in the run
    events: list[Event]  # of the script's own process
    stacks: str  # from faulthandler
    killed_for_memory: bool

    def event(self, name: str) -> Event | None:
        return next((event for event in reversed(self.events) if event["event"] == name), None)


def read_events(log: Path) -> list[Event]:
    """A line that a kill cut short is left out."""
    return [json.loads(line) for line in log.read_bytes().splitlines() if line.endswith(b"}")]
