"""`--with requirements.txt`: its requirements, without those that would choose the torch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchwhen.common.errors import BadInput
from torchwhen.common.files import typed_path
from torchwhen.common.text import read_file, some_of, without_credentials
from torchwhen.envs.companions import COMPANIONS
from torchwhen.envs.contents import is_gpu_package
from torchwhen.model.needs import is_local, is_requirements_file

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(.+)")
_COMES_WITH_TORCH = ("torch", "triton", "pytorch-triton")


@dataclass
class Listed:
    requirements: list[str] = field(default_factory=list)  # packages and local projects
    constraints: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def expand(given: tuple[str, ...]) -> Listed:
    """All that `--with` gave, with each file replaced by what it lists."""
    listed = Listed([text for text in given if not is_requirements_file(text)])
    for name in filter(is_requirements_file, given):
        set_aside = list(_read(typed_path(name.strip()), listed, listed.requirements, set()))
        if set_aside:
            listed.remarks.append(f"Set aside from {name}: {some_of(set_aside, 6)}")
    return listed


def _read(path: Path, listed: Listed, into: list[str], seen: set[Path]) -> Iterator[str]:
    """Yields the lines that it sets aside."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    for row in re.sub(r"\\\r?\n", " ", read_file(path)).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", row).strip()
        if include := _INCLUDE.fullmatch(line):
            target = listed.constraints if include[1] in ("-c", "--constraint") else into
            yield from _read(path.parent / include[2].strip("'\""), listed, target, seen)
        elif line.startswith("-") and not line.startswith(("-e", "--editable")):
            yield line.split()[0].partition("=")[0]  # the index is never a file's to choose
        elif is_local(line := re.sub(r"^(-e|--editable)[ =]*", "", line)) and "://" not in line:
            into.append(line)
        elif line:
            try:
                name = canonicalize_name(Requirement(line).name)
            except InvalidRequirement:
                shown = without_credentials(line)[:100]
                hint = " Write an address as `name @ address`." if "://" in line else ""
                raise BadInput(f"{path}: {shown!r} is not a requirement.{hint}") from None
            if name in COMPANIONS and into is listed.requirements:
                into.append(name)
            if name in (*COMPANIONS, *_COMES_WITH_TORCH) or is_gpu_package(name):
                yield line
            else:
                into.append(line)
