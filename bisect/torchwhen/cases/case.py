"""A script or a command, and how to run it."""

import ast
import functools
import re
import shlex
import textwrap
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

from torchwhen.cases import syntax
from torchwhen.cases.metadata import Metadata, Settings, Variant, read_metadata
from torchwhen.cases.pasted import gpu, make_script
from torchwhen.errors import BadInput
from torchwhen.project import Snapshot, requires_python, take_snapshot
from torchwhen.releases.release import OLDEST_PYTHON, Python, allowed_pythons
from torchwhen.results import CaseInfo, Device, Metric
from torchwhen.text import suggestion, without_credentials

_CLOCKS = re.compile(r"\b(time|timeit|datetime|timeout|alarm|benchmark|profiler|psutil)\b")
_SHARED_THINGS = re.compile(r"(?i)distributed|socket|subprocess|\b(rpc|port)\b|_port|://|['\"]/\w")


@dataclass(frozen=True)
class Case:
    name: str
    typed: str  # how to name it on the command line
    source: str
    folder: Path | None  # where its modules and data are; a shipped case has none
    metadata: Metadata
    pythons: tuple[Python, Python]  # the oldest and newest that can run it
    edits: tuple[str, ...] = ()
    named_release: str | None = None
    variant: str | None = None
    command: tuple[str, ...] = ()  # run in `project`, in place of a script
    project: Snapshot | None = None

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
    def tree(self) -> ast.Module:
        return syntax.parse(self.source)

    @functools.cached_property
    def kernel(self) -> bool:
        return syntax.defines_kernel(self.tree)

    @functools.cached_property
    def cuda_line(self) -> int | None:
        """Where the script certainly needs a GPU."""
        return gpu.cuda_line(self.source)

    @functools.cached_property
    def possible_paths(self) -> list[str]:
        return syntax.possible_paths(self.tree)

    @functools.cached_property
    def catches_gpu_errors(self) -> bool:
        return syntax.catches_gpu_errors(self.tree)

    @functools.cached_property
    def reads_a_clock(self) -> bool:
        """Or may do: a command's code is not searched, nor are the script's own modules."""
        names = re.findall(r"(?m)^\s*(?:import|from) +(\w+)", self.source)
        paths = (self.folder / f"{n}{end}" for n in names for end in ("", ".py") if self.folder)
        return bool(self.command or _CLOCKS.search(self._code) or any(map(Path.exists, paths)))

    @functools.cached_property
    def can_run_beside_itself(self) -> bool:
        """Two runs could meet at a port, or at a file outside their scratch folders."""
        return not _SHARED_THINGS.search(self._code)

    @property
    def _code(self) -> str:
        return re.sub(r"(?m)^\s*#.*", "", self.source)  # the metadata has a link and a timeout

    @property
    def devices(self) -> tuple[Device, ...]:
        """Those that it can use; `bisect` takes the first."""
        if self.settings.devices:
            return self.settings.devices
        if self.cuda_line:
            return ("cuda",)
        return ("cpu", "cuda") if "cuda.is_available" in self.source else ("cpu",)

    @property
    def default_metric(self) -> Metric:
        return self.settings.metric or ("time" if self.kernel else "outcome")

    @property
    def info(self) -> CaseInfo:
        return CaseInfo(
            name=self.name,
            title=self.settings.title or (ast.get_docstring(self.tree) or "").split("\n")[0],
            link=self.settings.link,
            reported=str(self.settings.reported),
            kernel=self.kernel,
            variants={name: variant.about for name, variant in self.settings.variants.items()},
        )

    def with_variant(self, name: str | None) -> "Case":
        if name is not None and name not in (known := self.settings.variants):
            has = f"It has {', '.join(known)}." if known else "It has none."
            raise BadInput(f"{self.name} has no variant {name}.{suggestion(name, known)} {has}")
        return replace(self, variant=name)


def make_case(text: str, name: str, typed: str, folder: Path | None) -> Case:
    shown = "standard input" if typed == "-" else typed
    try:
        script = make_script(text)
    except BadInput as error:
        raise BadInput(f"{shown}: {error}") from None
    source = script.source.replace("\r\n", "\n").replace("\r", "\n")
    for kind in ("mps", "xpu"):
        if line := gpu.device_line(source, kind):
            raise BadInput(f"{shown} needs an {kind} device (line {line}); only cpu and cuda run.")
    metadata = read_metadata(source, shown)
    with warnings.catch_warnings(action="ignore"):
        oldest = syntax.oldest_python(source, syntax.parse(source))
    allowed = metadata.requires_python
    pythons = allowed_pythons(allowed, oldest)
    if not pythons:
        raise BadInput(f"{shown}: no Python that can run it fits requires-python {allowed}.")
    return Case(name, typed, source, folder, metadata, pythons, script.edits, script.named_release)


def make_command_case(words: tuple[str, ...], folder: Path) -> Case:
    if not words or not words[0] or any("\0" in word for word in words):
        raise BadInput("Give a command after --, such as `-- pytest`.")
    typed = without_credentials(shlex.join(words)).replace(f"{folder}/", "")
    name = textwrap.shorten(typed, 60, placeholder=" ...")
    if re.match(r"\w+=", words[0]):
        raise BadInput(
            f"The command is not run by a shell. Use --env for {words[0].split('=')[0]}."
        )
    pythons = allowed_pythons(requires_python(folder), OLDEST_PYTHON)
    if not pythons:
        raise BadInput("pyproject.toml: no Python from 3.6 on fits requires-python.")
    project = take_snapshot(folder)
    return Case(name, typed, "", folder, Metadata(), pythons, command=words, project=project)
