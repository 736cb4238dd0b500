"""A script or a command, and how to run it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.common.text import suggestion
from torchwhen.model.claims import Claims
from torchwhen.model.metrics import MetricName
from torchwhen.model.needs import Snapshot
from torchwhen.model.release import Python
from torchwhen.model.results import CaseInfo, Device
from torchwhen.model.settings import Metadata, Settings, Variant


@dataclass(frozen=True)
class Case:
    name: str
    typed: str  # how to name it on the command line
    source: str
    folder: Path | None  # where its modules and data are; a shipped case has none
    metadata: Metadata
    pythons: tuple[Python, Python]  # the oldest and newest that can run it
    edits: tuple[str, ...] = ()
    variant: str | None = None
    command: tuple[str, ...] = ()  # run in `project`, in place of a script
    project: Snapshot | None = None
    claims: Claims = field(default_factory=Claims)
    ranks: int = 0  # the processes that its torchrun line starts; 0 for a plain script
    arguments: tuple[str, ...] = ()  # the script's own, from the user or from its report
    moved_to_cpu: bool = False  # it was written for CUDA, and `source` has been rewritten
    # What its code shows:
    docstring: str = ""
    kernel: bool = False
    cuda_line: int | None = None  # where it certainly needs a GPU
    possible_paths: tuple[str, ...] = ()
    catches_gpu_errors: bool = False
    reads_a_clock: bool = True  # or may: only the script itself is searched
    can_run_beside_itself: bool = True  # two runs would not meet at a port or a file

    @property
    def pytest_at(self) -> int | None:
        """Where in the command pytest's own arguments start, if it runs pytest."""
        words = self.command
        for at, word in enumerate(words):
            if word in ("pytest", "py.test") and (at == 0 or words[at - 1] == "-m"):
                return at + 1
        return None

    @property
    def settings(self) -> Settings:
        return self.metadata.tool.torchwhen

    @property
    def chosen(self) -> Variant:
        return self.settings.variants[self.variant] if self.variant else Variant()

    @property
    def argv(self) -> tuple[str, ...]:
        """All that follows the script's name on its command line."""
        return (*self.chosen.args, *self.arguments)

    @property
    def devices(self) -> tuple[Device, ...]:
        """Those that it can use; `bisect` takes the first."""
        if self.moved_to_cpu:
            return ("cpu",)
        if self.settings.devices:
            return self.settings.devices
        if self.cuda_line:
            return ("cuda",)
        return ("cpu", "cuda") if "cuda.is_available" in self.source else ("cpu",)

    @property
    def default_metric(self) -> MetricName:
        return self.settings.metric or ("time" if self.kernel else "outcome")

    @property
    def info(self) -> CaseInfo:
        return CaseInfo(
            name=self.name,
            title=self.settings.title or self.docstring.split("\n")[0],
            link=self.settings.link,
            reported=str(self.settings.reported) or str(self.claims),
            kernel=self.kernel,
            variants={name: variant.about for name, variant in self.settings.variants.items()},
        )

    def with_variant(self, name: str | None) -> Case:
        if name is not None and name not in (known := self.settings.variants):
            has = f"It has {', '.join(known)}." if known else "It has none."
            raise BadInput(f"{self.name} has no variant {name}.{suggestion(name, known)} {has}")
        return replace(self, variant=name)
