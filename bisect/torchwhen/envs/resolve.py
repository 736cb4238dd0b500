"""The exact packages around one torch wheel."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwhen.envs import companions
from torchwhen.envs.contents import is_gpu_package
from torchwhen.envs.pythons import Interpreter
from torchwhen.envs.uv import Uv
from torchwhen.model.release import Build

_LINE = re.compile(r"(?P<name>[\w.-]+)(==(?P<version>\S+)| @ \S+)[^#]*")


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    line: str  # for a requirements file, with hashes
    gpu_only: bool  # only torch's GPU code needs it


@dataclass(frozen=True)
class Hollow:
    """A package as the resolver sees it. Given the real torch wheel, uv might download it all."""

    name: str
    version: str
    fields: tuple[str, ...]  # lines of its metadata
    extras: tuple[str, ...] = ()

    def requirement(self, folder: Path) -> str:
        stem = f"{self.name.replace('-', '_')}-{self.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, *self.fields, ""]))
        return f"{self.name}[{','.join(self.extras)}] @ {path.as_uri()}"


def resolve(
    uv: Uv,
    work: Path,
    listings: Path,
    build: Build,
    metadata: str,
    interpreter: Interpreter,
    requirements: Sequence[str],
    projects: Sequence[Hollow],
    preferred: Mapping[str, str],
) -> list[Pin]:
    """Every package but torch and the projects. A `preferred` version is used where allowed.

    uv keeps the index's answers in `listings`, since every release asks about the same packages.
    """
    output = work / "pins.txt"
    output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
    (work / "wanted.in").write_text(
        "\n".join([*requirements, *(p.requirement(work) for p in projects)])
    )
    (work / "paired.in").write_text("\n".join(companions.constraints(build.release)))
    command = ["pip", "compile", "-", "wanted.in", "-c", "paired.in", "-o", str(output)]
    command += [
        "--python",
        str(interpreter.path),
        "--python-version",
        interpreter.version,
        "--no-sources",
    ]
    command += ["--generate-hashes", "--no-header", "--annotation-style=split"]
    fields = re.findall(r"(?m)^(?:Requires-Python|Provides-Extra|Requires-Dist):.*", metadata)
    needs = re.findall(r"(?m)^Requires-Dist: ([\w-]+)", metadata.replace("_", "-"))
    pages = companions.pages(build, [*needs, *companions.COMPANIONS])
    torch = Hollow("torch", str(build.version), tuple(fields)).requirement(work)
    # Files with no hash are downloaded to get one, and must not stay in the cache.
    cache = None if pages and not build.sha256 else listings
    pins = _parse(uv.run(command, work, stdin=torch, cache=cache, pages=pages))
    return [pin for pin in pins if pin.name not in (project.name for project in projects)]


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
