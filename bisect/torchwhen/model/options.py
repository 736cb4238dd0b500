"""Each option, declared once for the command line, the Python API and pyproject.toml."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from torchwhen.common.errors import BadInput
from torchwhen.common.files import typed_path
from torchwhen.common.validation import Pattern, Seconds, Strict, checked_requirement, first_mistake
from torchwhen.model.job import Runner
from torchwhen.model.metrics import METRICS, MetricName
from torchwhen.model.needs import is_local, is_requirements_file
from torchwhen.model.release import Index
from torchwhen.model.results import Device

# The commands that make environments.
RUNNING = ("bisect", "explain", "matrix", "run", "shell", "cache")
_LISTING = (*RUNNING, "releases")
_BISECTING = ("bisect", "explain")


@dataclass(frozen=True)
class Flag:
    value: str  # its placeholder in --help; empty for a switch
    help: str
    commands: tuple[str, ...] = RUNNING
    name: str = ""  # where it is not the field's
    in_pyproject: bool = False  # [tool.torchwhen] may give it a default
    repeated: bool = True  # it can change an answer, so the command to repeat one shows it


def _several(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, text in value.items()]
    return [value] if isinstance(value, str | int | float | os.PathLike) else value


def _devices(value: Any) -> Any:
    words = (word for item in _several(value) for word in str(item).replace(",", " ").split())
    return list(dict.fromkeys(word.lower() for word in words))


def _variable(text: str) -> str:
    name, given, _ = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in text:
        raise ValueError(f"{name!r} is not a variable's name")
    if name.startswith("TORCHWHEN_"):
        raise ValueError(f"{name} is set by torchwhen itself")
    if not given and name not in os.environ:
        raise ValueError(f"{name} is not set here; give it a value, as in {name}=1")
    return text


def _requirement(text: str) -> str:
    return text if is_local(text) or is_requirements_file(text) else checked_requirement(text)


def _existing(path: Path) -> Path:
    if not os.path.exists(path):  # noqa: PTH110 - never raises
        raise ValueError(f"{path} does not exist; make it first, or name its folder")
    return path.resolve()


def _cuda(text: str) -> str:
    digits = re.fullmatch(r"(?:cu(?:da)?)?(\d{1,2})\.?(\d)", text.strip().lower())
    if not digits:
        raise ValueError(f"{text!r} is not a CUDA variant, such as cu118")
    return f"cu{digits[1]}{digits[2]}"


def _with_a_group(pattern: str) -> str:
    if not re.compile(pattern).groups:
        raise ValueError(r"put the number in a group, as in 'loss ([\d.]+)'")
    return pattern


def _python(text: str) -> str:
    found = re.fullmatch(r"(?:python)? ?(3\.(?:[6-9]|[1-9]\d))(?:\.\d+)?", text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not a Python from 3.6 on, such as 3.11")
    return found[1]


_Count = Annotated[int, Field(gt=0, le=4096)]
_Percent = Annotated[
    float,
    BeforeValidator(lambda value: value.rstrip("% ") if isinstance(value, str) else value),
    Field(ge=0, allow_inf_nan=False),
]
_Path = Annotated[Path, AfterValidator(lambda path: typed_path(str(path)))]
_Several = BeforeValidator(_several)


class Options(Strict):
    config: Annotated[
        _Path | None, Flag("FILE", "Read this in place of matrix.yaml.", _LISTING)
    ] = None
    device: Annotated[
        tuple[Device, ...],
        BeforeValidator(_devices),
        Flag("cpu|cuda", "Run on this device. A matrix takes several.", in_pyproject=True),
    ] = ()
    variant: Annotated[
        str | None, Flag("NAME", "Run this variant of the case. A matrix also takes `all`.")
    ] = None
    metric: Annotated[
        MetricName | None, Flag("NAME", f"Follow one of {', '.join(METRICS)}.", _BISECTING)
    ] = None
    build: Annotated[
        Literal["slim", "whole"],
        Flag("slim|whole", "A slim build leaves out torch's GPU code.", in_pyproject=True),
    ] = "slim"
    runner: Annotated[
        Runner, Flag("local|docker", "Docker isolates the script.", in_pyproject=True)
    ] = "local"
    match: Annotated[
        Pattern | None, Flag("REGEX", "Follow only the failure that matches.", _BISECTING)
    ] = None
    number: Annotated[
        Annotated[Pattern, AfterValidator(_with_a_group)] | None,
        Flag("REGEX", "Follow the printed number in this pattern's first group.", _BISECTING),
    ] = None
    python: Annotated[
        Annotated[str, AfterValidator(_python)] | None,
        Flag("3.9", "Use this Python wherever a release has a wheel for it.", in_pyproject=True),
    ] = None
    cuda: Annotated[
        Annotated[str, BeforeValidator(str), AfterValidator(_cuda)] | None,
        Flag("cu118", "Use this CUDA build, not the best fit.", _LISTING, in_pyproject=True),
    ] = None
    source: Annotated[
        Index | None,
        Flag("pytorch|pypi", "Take wheels from this index alone.", _LISTING, in_pyproject=True),
    ] = None
    timeout: Annotated[
        Seconds | None, Flag("S", "Allow one attempt this many seconds.", in_pyproject=True)
    ] = None
    threads: Annotated[
        _Count | None,
        Flag("N", "Give torch this many threads; 1 when measuring.", in_pyproject=True),
    ] = None
    threshold: Annotated[
        _Percent | None, Flag("PERCENT", "Ignore changes smaller than this.", in_pyproject=True)
    ] = None
    requirements: Annotated[
        tuple[Annotated[str, AfterValidator(_requirement)], ...],
        _Several,
        Flag(
            "REQUIREMENT",
            "Add a package, a project or a .txt file.",
            name="with",
            in_pyproject=True,
        ),
    ] = ()
    env: Annotated[
        tuple[Annotated[str, AfterValidator(_variable)], ...],
        _Several,
        Flag("K[=V]", "Pass a variable to the script.", in_pyproject=True),
    ] = ()
    writable: Annotated[
        tuple[Annotated[_Path, AfterValidator(_existing)], ...],
        _Several,
        Flag("PATH", "Let the script really change this file or folder."),
    ] = ()
    keep: Annotated[
        _Path | None,
        Flag("DIR", "Save what it wrote in this folder, by release.", ("run",), repeated=False),
    ] = None
    budget: Annotated[
        Seconds | None,
        Flag("S", "Look for each cause for this many seconds; 180 by default.", ("explain",)),
    ] = None
    jobs: Annotated[
        _Count | None,
        Flag("N", "Run this many cells or downloads at a time.", in_pyproject=True, repeated=False),
    ] = None
    fresh: Annotated[bool, Flag("", "Ignore stored results.", repeated=False)] = False
    offline: Annotated[bool, Flag("", "Use only what is cached.", _LISTING, repeated=False)] = False
    shard: Annotated[
        str | None, Flag("I/N", "Run the I-th of N blocks of releases.", ("matrix",))
    ] = None
    scheduler: Annotated[
        str | None, Flag("ADDRESS", "Run the cells on this Dask cluster.", ("matrix",))
    ] = None
    baseline: Annotated[
        Path | None, Flag("DATA", "Say what is new since this run.", ("matrix", "report"))
    ] = None

    def require_a_measurable_threshold(self) -> None:
        if self.threshold == 0:
            raise BadInput("--threshold must be above 0: no two runs take exactly the same.")


FLAGS = {
    field: replace(flag, name=flag.name or field)
    for field, info in Options.model_fields.items()
    for flag in info.metadata
    if isinstance(flag, Flag)
}


def read_options(values: Mapping[str, object], command: str | None = None) -> Options:
    """A value of None means that the option was not given."""
    given = {field: value for field, value in values.items() if value is not None}
    for flag in (FLAGS[field] for field in given if field in FLAGS):
        if command and command not in flag.commands:
            raise BadInput(f"--{flag.name} is for `{flag.commands[0]}`, not for `{command}`.")
    try:
        return Options.model_validate(given)
    except ValidationError as error:
        (field, *_), message = first_mistake(error, Options)
        if flag_ := FLAGS.get(str(field)):
            message = f"--{flag_.name}:{message.partition(':')[2]}"
        raise BadInput(message) from None
