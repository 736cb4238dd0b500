"""What matrix.yaml and a case's metadata share: strict models, and their errors in plain words."""

import re
from typing import Annotated

from packaging.requirements import Requirement
from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field, ValidationError

from torchwhen.common.text import suggestion

KeyPath = tuple[str | int, ...]


def checked_requirement(text: str) -> str:
    try:
        address = Requirement(text).url
    except ValueError:
        raise ValueError(f"{text!r} is not a requirement, such as numpy<2") from None
    if address and address.startswith(("file:", "/", ".")):
        raise ValueError(f"{text!r} is a local path; give it as `--with ./its/folder`")
    return text


def _checked_pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression ({error})") from None
    return text


Pattern = Annotated[str, AfterValidator(_checked_pattern)]
RequirementText = Annotated[str, AfterValidator(checked_requirement)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _at_least_a_megabyte(count: int) -> int:
    if count < 1_000_000:
        raise ValueError("give a size with its unit, such as 500 MB or 8 GB")
    return int(count)


Bytes = Annotated[ByteSize, AfterValidator(_at_least_a_megabyte)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def first_mistake(error: ValidationError, *models: type[BaseModel]) -> tuple[KeyPath, str]:
    """The key of a mistake, and a sentence that names it."""
    # A misspelt key is also reported as a missing one; the misspelling is the cause.
    mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    path = tuple(part for part in mistake["loc"] if part != "[key]")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]
    if mistake["type"] == "extra_forbidden":
        known = [field.alias or name for m in models for name, field in m.model_fields.items()]
        return path, f"unknown key {key}.{suggestion(str(path[-1]), known)}"
    if mistake["type"] == "missing":
        return path, f"{key} is missing."
    if mistake["type"] == "value_error":
        return path, f"{key}: {mistake['msg'].removeprefix('Value error, ').rstrip('.')}."
    return path, f"{key}: {mistake['msg']}, not {str(mistake['input'])[:60]!r}."
