"""What a case says about itself in its PEP 723 block."""

from typing import Annotated, Any

from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field

from torchwhen.common.validation import Bytes, Pattern, RequirementText, Seconds, Strict
from torchwhen.model.metrics import MetricName
from torchwhen.model.results import Device

_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Limits(Strict):
    timeout: Seconds | None = None
    memory: Bytes | None = None
    needs_memory: Bytes | None = Field(default=None, alias="needs-memory")


class Variant(Limits):
    args: tuple[str, ...] = ()
    about: str = ""
    control: bool = False  # expected to pass where the case fails


class Reported(Strict):
    """What the bug report claims."""

    good: _Texts = ()
    bad: _Texts = ()
    fixed: _Texts = ()
    note: str = ""

    def __str__(self) -> str:
        claims = {"works on": self.good, "fails on": self.bad, "fixed in": self.fixed}
        ranges = "; ".join(f"{claim} {' and '.join(on)}" for claim, on in claims.items() if on)
        return ". ".join(part.rstrip(".") for part in (ranges, self.note) if part)


def _args_alone(value: Any) -> Any:
    return {"args": value} if isinstance(value, list) else value


class Settings(Limits):
    """[tool.torchwhen]"""

    title: str = ""
    link: str = ""
    devices: Annotated[tuple[Device, ...], Field(min_length=1)] | None = None
    metric: MetricName | None = None
    threads: Annotated[int, Field(gt=0)] | None = None
    failure: Pattern | None = None
    reported: Reported = Reported()
    variants: dict[str, Annotated[Variant, BeforeValidator(_args_alone)]] = Field(default={})


class _Tools(Strict, extra="ignore"):
    torchwhen: Settings = Settings()


class Metadata(Strict, extra="ignore"):
    dependencies: tuple[RequirementText, ...] = ()
    requires_python: Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))] = Field(
        default="", alias="requires-python"
    )
    tool: _Tools = _Tools()
