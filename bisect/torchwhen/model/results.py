"""What the commands print and the Python API returns. These models are the JSON format."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from torchwhen.model.cause import Cause
from torchwhen.model.metrics import METRICS, MetricName, Sample
from torchwhen.model.record import Record
from torchwhen.model.release import Source

SCHEMA_VERSION = 1

# The format keeps these two reasons as the start of a text.
SKIPPED, REACHED = "skipped", "it reached for"

Device = Literal["cpu", "cuda"]
Outcome = Literal["pass", "crash", "wrong", "error", "timeout", "oom", "unsupported", "unavailable"]
FAILURES = ("crash", "wrong", "error", "timeout", "oom")
Status = Literal["found", "no-change", "inconclusive"]
ChangeKind = Literal[
    "introduced", "fixed", "first-seen", "changed", "slower", "faster", "grew", "shrank", "drift"
]


class Setup(Record):
    """What a cell ran on."""

    build: Literal["slim", "whole"]
    whole_because: str = ""  # why a slim build would not do
    wheel: str
    source: Source
    cuda: str | None = None  # the CUDA that torch was built with
    cuda_variant: str | None = None  # its folder on PyTorch's index: cpu, cu118
    commit: str | None = None
    python: str
    dependencies: dict[str, str]
    declared_torch: str | None = None  # what the project asks for, which is overridden
    runner: str = "local"
    host: str  # the hardware, never the host's name

    @property
    def fell_back(self) -> bool:
        """It ran on a slim build first."""
        return self.whole_because.startswith(REACHED)


class Cell(Record):
    """A case on one release and device. It has `outcome` in `matching` of `attempts` runs."""

    case: str
    variant: str | None = None
    release: str
    device: Device
    outcome: Outcome
    detail: str = ""
    attempts: int = 0
    matching: int = 0
    date: str | None = None
    setup: Setup | None = None
    samples: tuple[Sample, ...] = ()
    stack: str = ""
    stdout: str = ""
    stderr: str = ""
    command: str = ""  # runs this cell again

    @property
    def was_skipped(self) -> bool:
        """It is a test that pytest chose not to run."""
        return self.outcome == "unavailable" and self.detail.startswith(SKIPPED)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def latest_date(cells: Iterable[Cell]) -> str:
    return max((cell.date for cell in cells if cell.date), default=now())


class Step(Record):
    """After over before, with its 95% interval. The values are seconds or bytes."""

    ratio: float
    low: float
    high: float
    before_value: float
    after_value: float
    floored: bool = False  # a side too small to measure counts as larger, so the ratio is a bound


class Change(Record):
    kind: ChangeKind
    before: str
    after: str
    untested: tuple[str, ...] = ()
    confidence: float | None = None
    step: Step | None = None
    diff: str = ""
    shared: str = ""  # the shared Python and packages on which both sides ran again
    rivals: tuple[str, ...] = ()  # what else differs between the sides, and could be the cause
    compare: str = ""  # the upstream commits between the two
    nightlies: Change | None = None  # the same change, narrowed among the nightlies between
    tests: tuple[str, ...] = ()  # in a bisect of pytest, those that change here
    cause: Cause | None = None  # from `explain`


class Finding(Record):
    """The answer for one case, variant, device and metric."""

    case: str
    variant: str | None = None
    device: Device
    metric: MetricName
    status: Status
    summary: str
    failure: str = ""  # the one that was followed
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    not_run: tuple[str, ...] = ()
    command: str = ""
    tests: tuple[str, ...] = ()  # all the tests that it holds for; `case` is the first
    not_torchs: tuple[Change, ...] = ()  # changes that went away on a shared Python and packages

    @property
    def is_of_outcomes(self) -> bool:
        return METRICS[self.metric].follows == "failure"


class Support(Record):
    """The torch releases on which a project's command passes, as PEP 440 specifiers."""

    device: Device
    supported: str | None  # empty if none is known to fail, None if none is known to work
    declared: str | None = None  # by the project; empty for any release, None if it names no torch
    notes: tuple[str, ...] = ()


class News(Record):
    """One thing that a baseline did not have."""

    kind: Literal["release", "break", "fix"]
    text: str
    release: str
    case: str | None = None
    variant: str | None = None
    device: Device | None = None


class CaseInfo(Record):
    name: str
    title: str = ""
    link: str = ""
    reported: str = ""  # what the bug report claims; never a measurement
    kernel: bool = False
    variants: dict[str, str] = Field(default={})  # name, and what it is for


class Verdict(Finding):
    """What `bisect` answers."""

    schema_version: int = SCHEMA_VERSION
    date: str  # of the latest attempt, which is earlier than today in a replay
    about: CaseInfo
    script: str = ""
    edits: tuple[str, ...] = ()  # what was done to pasted text to get the script
    modules: tuple[str, ...] = ()  # those beside the script that it imports
    stack: str = ""
    backtrace: str = ""
    avoid: str | None = None  # a PEP 440 specifier that keeps clear of the change
    avoid_note: str = ""  # what is known of later releases
    support: tuple[Support, ...] = ()
    cells: tuple[Cell, ...] = ()


class Comparison(Record):
    """What `run` answers for several releases."""

    cells: tuple[Cell, ...]
    diffs: tuple[str, ...]  # of each one's output against that of the one before; empty if alike


class ShardRow(Record):
    """What one shard saw of a case on a device. Attempts are listed by release."""

    case: str
    variant: str | None
    device: Device
    releases: tuple[str, ...]  # the whole matrix's, with those between them
    newest: str  # the newest release that exists
    is_command: bool = False
    bisect_command: str
    run_commands: dict[str, str]
    attempts: dict[str, tuple[dict[str, Any], ...]]
    rounds: dict[str, tuple[dict[str, Any], ...]]  # further attempts, made for timing
    trades: dict[str, tuple[dict[str, Any], ...]]  # on another release's Python and packages
    steps: tuple[Finding, ...]  # in time and memory, within this shard
    controls: tuple[tuple[Cell, ...], ...]


class Shard(Record):
    """What `torchwhen report` needs to merge one part of a matrix with the others."""

    index: int  # from 1
    count: int
    fingerprints: dict[str, str]  # of all that the shards of one matrix have in common
    bisect: bool
    threshold: float | None
    notes: tuple[str, ...]
    rows: tuple[ShardRow, ...]


class Matrix(Record):
    """What `matrix` answers. A case, release and device with no cell did not run."""

    schema_version: int = SCHEMA_VERSION
    date: str
    host: str
    releases: tuple[str, ...]  # those that were asked for; bisecting adds cells between them
    devices: tuple[Device, ...]
    cases: tuple[CaseInfo, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    support: tuple[Support, ...] = ()
    baseline: str | None = None  # the date of the run that `news` is since
    news: tuple[News, ...] = ()
    cells: tuple[Cell, ...]
    shard: Shard | None = None
