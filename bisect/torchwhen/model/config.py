"""The settings of matrix.yaml."""

import re
from typing import Annotated, Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field

from torchwhen.common.errors import BadInput
from torchwhen.common.validation import Bytes, RequirementText, Seconds, Strict
from torchwhen.model.release import Index
from torchwhen.model.results import Device
from torchwhen.model.spec import parse_spec


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {wanted}")
        return text

    return AfterValidator(check)


def _keyword(value: Any) -> Any:
    """`CPU` and `minors.` as they are spelt here. Anything but one word is left alone."""
    word = isinstance(value, str) and re.fullmatch(r"([A-Za-z]+)\.?", value)
    return word[1].lower() if word else value


def _spec(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(_keyword(value))
    try:
        parse_spec(text)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return text


def _listed(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Listed = BeforeValidator(_listed)
_Keyword = BeforeValidator(_keyword)
_Release = Annotated[str, AfterValidator(lambda text: str(Version(text)))]
_Python = Annotated[str, _matching(r"3\.([6-9]|[1-9]\d)", "a Python from 3.6 on, such as 3.11")]
_Address = Annotated[str, _matching(r"auto|https?://\S+", "an http(s) address, or auto"), _Keyword]


class ReleaseRequirement(Strict):
    require: RequirementText
    releases: Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))] = ""


class Config(Strict):
    releases: Annotated[str, BeforeValidator(_spec)]
    devices: Annotated[tuple[Annotated[Device, _Keyword], ...], _Listed, Field(min_length=1)]
    sources: Annotated[dict[Index, _Address], Field(min_length=1)]
    upstream_api: Annotated[str, _matching(r"https?://\S+", "an http(s) address")]
    always_listed: Annotated[tuple[_Release, ...], _Listed]
    pythons: Annotated[tuple[_Python, ...], _Listed]
    requirements: Annotated[tuple[ReleaseRequirement, ...], _Listed]
    timeout: Seconds
    memory: Bytes
    cache_size: Bytes

    def requirements_for(self, release: Version) -> tuple[str, ...]:
        base = Version(release.base_version)
        return tuple(r.require for r in self.requirements if base in SpecifierSet(r.releases))
