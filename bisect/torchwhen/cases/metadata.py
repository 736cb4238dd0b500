"""A case's optional PEP 723 block."""

import re
import tomllib
from typing import Annotated, Any

from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from torchwhen.cases.pasted import characters
from torchwhen.errors import BadInput
from torchwhen.results import Device, Metric
from torchwhen.validation import Bytes, Pattern, RequirementText, Seconds, Strict, first_mistake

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
    metric: Metric | None = None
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


def read_metadata(source: str, name: str) -> Metadata:
    # To Python the block is comments, so nothing has yet undone what a web page did to it.
    lines = [line.strip() for line in characters.plain_spaces(source).split("\n")]
    start = next((n for n, line in enumerate(lines) if re.fullmatch(r"#\s*///\s*script", line)), -1)
    if start < 0:
        return Metadata()
    block = [""] * (start + 1)  # so that TOML's line numbers are the script's
    for line in lines[start + 1 :]:
        if re.fullmatch(r"#\s*///", line):
            return _parse("\n".join(block) + "\n", name)
        if line and not line.startswith("#"):
            break
        block.append(line[1:].removeprefix(" "))
    raise BadInput(f"{name}, line {start + 1}: the `# /// script` block has no closing `# ///`.")


def _parse(text: str, name: str) -> Metadata:
    try:
        return Metadata.model_validate(tomllib.loads(characters.repair(text, [])))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{name}: the `# /// script` block is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise BadInput(f"{name}: {first_mistake(error, Settings, Variant, Reported)[1]}") from None
