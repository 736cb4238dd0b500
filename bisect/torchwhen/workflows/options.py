"""The options that the commands and the Python API share, and the job that they make of a case."""

import functools
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from packaging.requirements import Requirement
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from torchwhen.common.errors import BadInput
from torchwhen.common.files import relative_name, typed_path
from torchwhen.common.text import without_credentials
from torchwhen.common.validation import Pattern, Seconds, Strict, checked_requirement, first_mistake
from torchwhen.envs.local_packages import is_local, is_torch, read_local_package
from torchwhen.model.case import Case
from torchwhen.model.config import Config
from torchwhen.model.job import Job, Runner, is_measured
from torchwhen.model.needs import LocalPackage, Needs
from torchwhen.model.results import Device, Metric
from torchwhen.running import host

_SECRET = re.compile(r"(?i)token|secret|key|pass|auth|cred|cookie|pwd|_pat")
_SETTING = re.compile(r"\d{1,4}|[A-Za-z]{1,8}\d{0,3}")  # 1, true, avx512
_HOSTS_SHARE = 0.8  # of its memory; beyond that the kernel would start killing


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
    return text if is_local(text) else checked_requirement(text)


def _cuda(text: str) -> str:
    digits = re.fullmatch(r"(?:cu(?:da)?)?(\d{1,2})\.?(\d)", text.strip().lower())
    if not digits:
        raise ValueError(f"{text!r} is not a CUDA variant, such as cu118")
    return f"cu{digits[1]}{digits[2]}"


_Count = Annotated[int, Field(gt=0, le=4096)]
_Percent = Annotated[
    float,
    BeforeValidator(lambda value: value.rstrip("% ") if isinstance(value, str) else value),
    Field(ge=0, allow_inf_nan=False),
]


class Options(Strict):
    config: Annotated[Path, AfterValidator(lambda path: typed_path(str(path)))] | None = None
    device: Annotated[tuple[Device, ...], BeforeValidator(_devices)] = ()
    cuda: Annotated[str, BeforeValidator(str), AfterValidator(_cuda)] | None = None
    variant: str | None = None
    build: Literal["slim", "whole"] = "slim"
    source: Literal["pytorch", "pypi"] | None = None
    requirements: Annotated[
        tuple[Annotated[str, AfterValidator(_requirement)], ...], BeforeValidator(_several)
    ] = ()
    env: Annotated[
        tuple[Annotated[str, AfterValidator(_variable)], ...], BeforeValidator(_several)
    ] = ()
    writable: Annotated[
        tuple[Annotated[Path, AfterValidator(lambda path: typed_path(str(path)).resolve())], ...],
        BeforeValidator(_several),
    ] = ()
    timeout: Seconds | None = None
    threads: _Count | None = None
    threshold: _Percent | None = None
    jobs: _Count | None = None
    fresh: bool = False
    offline: bool = False
    metric: Metric | None = None
    match: Pattern | None = None
    runner: Runner = "local"
    shard: str | None = None
    baseline: Path | None = None
    scheduler: str | None = None

    @functools.cached_property
    def local_packages(self) -> tuple[LocalPackage, ...]:
        return tuple(map(read_local_package, filter(is_local, self.requirements)))

    def one_case(self, case: Case) -> tuple[Case, Device]:
        if self.variant == "all" or len(self.device) > 1:
            raise BadInput("Only `matrix` takes several devices or `--variant all`.")
        return case.with_variant(self.variant), (self.device or case.devices)[0]

    def require_a_measurable_threshold(self) -> None:
        if self.threshold == 0:
            raise BadInput("--threshold must be above 0: no two runs take exactly the same.")

    def job(self, config: Config, case: Case, device: Device, metric: Metric) -> Job:
        settings, variant = case.settings, case.chosen
        wanted = [*case.metadata.dependencies, *(r for r in self.requirements if not is_local(r))]
        wanted += ["pytest"] * bool(case.pytest_at)
        # The release under test is never up to the script.
        others = (r for r in wanted if not is_torch(Requirement(r)))
        needs_memory = variant.needs_memory or settings.needs_memory or 0
        memory = variant.memory or settings.memory or max(config.memory, 2 * needs_memory)
        assignments = (text.partition("=") for text in self.env)
        return Job(
            case=case,
            device=device,
            metric=metric,
            needs=Needs(
                tuple(sorted(others)),
                *case.pythons,
                portable=self.runner == "docker",
                projects=self.local_packages,
            ),
            variables={k: value if given else os.environ[k] for k, given, value in assignments},
            threads=self.threads or settings.threads or (1 if is_measured(case, metric) else None),
            timeout=self.timeout or variant.timeout or settings.timeout or config.timeout,
            memory=min(memory, int(host.memory_bytes() * _HOSTS_SHARE) // 10**8 * 10**8),
            needs_memory=needs_memory,
            runner=self.runner,
            writable=self.writable,
        )

    def command(self, job: Job, *ends: str, verb: str = "bisect") -> str:
        """The command that repeats `job`, fit to publish: no home folder and no secrets."""
        case = job.case
        typed = relative_name(case.typed)
        values: dict[str, object] = {
            "config": self.config and relative_name(str(self.config)),
            "device": job.device if job.device != case.devices[0] else None,
            "variant": case.variant,
            "metric": job.metric if job.metric != case.default_metric else None,
            "build": self.build if self.build != "slim" else None,
            "runner": self.runner if self.runner != "local" else None,
        }
        for name in ("match", "cuda", "source", "timeout", "threads", "threshold"):
            value = getattr(self, name)
            values[name] = f"{value:g}" if isinstance(value, float) else value
        if verb == "run":
            values |= {"metric": None, "match": None}
        named = [] if case.command else ["script.py" if typed == "-" else typed]
        words = ["torchwhen", verb, *named, *map(relative_name, ends)]
        words += [w for name, v in values.items() if v is not None for w in (f"--{name}", str(v))]
        words += [
            word
            for requirement in self.requirements
            for word in ("--with", relative_name(requirement))
        ]
        for text in self.env:
            name, _, value = text.partition("=")
            harmless = _SETTING.fullmatch(value) and not _SECRET.search(name)
            words += ["--env", text if harmless else name]
        command = [word.replace(f"{case.folder}/", "") for word in case.command]
        return without_credentials(shlex.join([*words, "--", *command] if command else words))


def read_options(values: Mapping[str, object]) -> Options:
    try:
        return Options.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        message = re.sub(r"^(\w+)\[\d+\]", r"\1", first_mistake(error, Options)[1])
        flag = re.sub(r"^(?!unknown)", "--", re.sub(r"^requirements", "with", message))
        raise BadInput(flag) from None
