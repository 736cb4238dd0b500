"""Everything about a run but the release."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torchwhen.common.text import plural
from torchwhen.model.case import Case
from torchwhen.model.metrics import METRICS, MetricName
from torchwhen.model.needs import Needs
from torchwhen.model.results import Device

Runner = Literal["local", "docker"]


def is_measured(case: Case, metric: MetricName) -> bool:
    """A kernel is also measured while its outcome is followed."""
    follows = METRICS[metric].follows
    return follows == "number" or (case.kernel and follows == "failure")


@dataclass(frozen=True)
class Probe:
    """A module of inside/probes/ that every Python process of a run installs as it starts."""

    module: str
    folder: Path  # for its order and its findings; it finds the path in TORCHWHEN_PROBE


@dataclass(frozen=True)
class Job:
    case: Case
    device: Device
    metric: MetricName
    needs: Needs
    variables: dict[str, str]
    threads: int | None
    timeout: float
    memory: int
    needs_memory: int = 0
    runner: Runner = "local"
    only: tuple[str, ...] = ()  # of pytest's tests; with none, all of them
    done: tuple[str, ...] = ()  # tests to leave out when going on after a crash
    debugged: bool = False  # run under gdb, for a native backtrace
    writable: tuple[Path, ...] = ()  # the user's paths that it may really change
    watched: bool = True  # the paths that it asks about are recorded, so that it can be replayed
    keep: Path | None = None  # a folder for what it writes, with one for each release in it
    probe: Probe | None = None
    number: str | None = None  # finds, in its output, the number or the time to follow

    def __str__(self) -> str:
        some = self.only and plural(len(self.only), "test")
        marks = (self.case.variant, some, self.device == "cuda" and "cuda", self.debugged and "gdb")
        return self.case.name + "".join(f" [{mark}]" for mark in marks if mark)

    @property
    def follows(self) -> Literal["failure", "output", "number"]:
        return METRICS[self.metric].follows

    @property
    def repeats_the_script(self) -> bool:
        return METRICS[self.metric].repeats_the_script

    @property
    def measured(self) -> bool:
        return is_measured(self.case, self.metric)

    @property
    def seeded(self) -> bool:
        """A failure that comes of random numbers has to stay free to come and go."""
        return self.follows == "output" or bool(self.probe)

    @property
    def kept_output_bytes(self) -> int:
        return 2_000_000 if self.follows == "output" or self.debugged else 16_000

    @property
    def runs_alone(self) -> bool:
        return self.measured or bool(self.needs_memory) or self.device == "cuda"

    @property
    def identity(self) -> tuple[object, ...]:
        case = self.case
        script = case.name, case.source, case.folder, case.folder and Path.cwd(), case.argv
        limits = self.threads, self.timeout, self.memory, self.kept_output_bytes
        mode = self.device, self.measured, self.repeats_the_script, self.debugged, self.writable
        command = case.command, case.project and case.project.fingerprint, self.only
        return (
            script,
            command,
            limits,
            mode,
            self.variables,
            case.ranks,
            self.seeded,
            self.number and (self.number, self.metric),
        )
