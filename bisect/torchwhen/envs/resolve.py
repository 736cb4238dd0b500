"""The exact packages around one torch wheel."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwhen.envs.contents import is_gpu_package
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.uv import Uv
from torchwhen.releases.release import Build

_LINE = re.compile(r"(?P<name>[\w.-]+)(==(?P<version>\S+)| @ \S+)[^#]*")


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    line: str  # for a requirements file, with hashes
    gpu_only: bool  # only torch's GPU code needs it


def resolve(
    uv: Uv,
    work: Path,
    listings: Path,
    build: Build,
    interpreter: Interpreter,
    requirements: Sequence[str],
    preferred: Mapping[str, str],
) -> list[Pin]:
    """Every package but torch. A `preferred` version is used wherever it is allowed.

    uv keeps the index's answers in `listings`, since every release asks about the same packages.
    """
    output = work / "pins.txt"
    output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
    command = ["pip", "compile", "-", "--python", str(interpreter.path), "-o", str(output)]
    command += ["--generate-hashes", "--no-header", "--annotation-style=split"]
    (work / "wanted.in").write_text("\n".join(requirements))
    text = uv.run([*command, "wanted.in"], work, stdin=torch_requirement(build), cache=listings)
    return _parse(text)


def torch_requirement(build: Build) -> str:
    return f"torch @ {build.url}" + (f"#sha256={build.sha256}" if build.sha256 else "")


def _parse(text: str) -> list[Pin]:
    lines, wanted_by = {}, {}
    for block in re.split(r"\n(?=\S)", text.replace("\\\n", " ")):
        first, _, comments = block.partition("\n")
        if match := _LINE.match(first):
            lines[match["name"]] = (match["version"] or "", " ".join(first.split()))
            wanted_by[match["name"]] = set(re.findall(r"[^\s#]+", comments))
    needed = {name for name in lines if "wanted.in" in wanted_by[name]} | {"torch"}
    while more := {
        name
        for name in lines.keys() - needed
        if wanted_by[name] & (needed - {"torch"} if is_gpu_package(name) else needed)
    }:
        needed |= more
    return [Pin(name, *lines[name], name not in needed) for name in lines if name != "torch"]
