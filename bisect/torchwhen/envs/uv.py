"""Calls to uv, with the settings that would swap torch taken away."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torchwhen.common.errors import Unavailable
from torchwhen.envs.tools import run_tool

_MEDDLING = re.compile(
    r"UV_(CONSTRAINT|OVERRIDE|EXCLUDE|TORCH_BACKEND|PYTHON|SYSTEM_PYTHON|INDEX_URL|REQUIRE_HASHES"
    r"|COMPILE_BYTECODE|PRERELEASE)|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME)"
)
_FOR_BUILDS = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TMPDIR|XDG_CONFIG_HOME|NETRC|(?i:(https?|all|no)_proxy)|SSL_CERT_\w+"
    r"|UV_(?!PUBLISH)\w+|CC|CXX|(C|CXX|CPP|LD)FLAGS|LD_LIBRARY_PATH|MAX_JOBS|CUDA_HOME"
    r"|TORCH_CUDA_ARCH_LIST|SETUPTOOLS_SCM_\w+"
)


class UvFailed(Unavailable):
    """uv ran to its end, and refused."""

    stderr = ""


@dataclass(frozen=True)
class Uv:
    index: str
    offline: bool

    def require_network(self) -> None:
        if self.offline:
            raise Unavailable("it is not in the cache, and --offline was given")

    def run(
        self,
        arguments: Sequence[str],
        work: Path,
        *,
        stdin: str = "",
        cache: Path | None = None,
        pages: Sequence[str] = (),
        building: Mapping[str, str] | None = None,
    ) -> str:
        """By default its cache dies with `work`: layers are the only copy of what is installed.

        `pages` list further wheels. With `building`, the project's code runs: it gets those
        variables, and of the user's only those that a download or a compiler needs.
        """
        variables = {k: v for k, v in os.environ.items() if not _MEDDLING.fullmatch(k)}
        if building is not None:
            variables = {k: v for k, v in variables.items() if _FOR_BUILDS.fullmatch(k)}
            variables |= building
        if pages:
            variables["UV_FIND_LINKS"] = ",".join(pages)
        variables["UV_SKIP_WHEEL_FILENAME_CHECK"] = "1"  # some old torch wheels were renamed
        variables |= {"UV_DEFAULT_INDEX": self.index, "UV_CACHE_DIR": str(cache or work / "uv")}
        variables.pop("UV_NO_CACHE", None)
        command = [find_uv_bin(), *arguments, "--color=never"]
        if self.offline:
            command.append("--offline")
        done = run_tool(command, work, variables, stdin)
        if done.returncode:
            failure = UvFailed(_reason(done.stderr, work))
            failure.stderr = done.stderr
            raise failure
        return done.stdout

    def install(
        self, pins: Sequence[str], python: Path, target: Path, pages: Sequence[str] = ()
    ) -> None:
        command = ["pip", "install", "--no-deps", "-r", "-", "--python", str(python)]
        self.run(
            [*command, "--target", str(target)],
            target.parent.parent,
            stdin="\n".join(pins),
            pages=pages,
        )


def _reason(stderr: str, work: Path) -> str:
    """uv's complaint on one line, without the addresses of the user's indexes."""
    start = re.search(r"(?m)^\s*(error:|×)", stderr)  # noqa: RUF001
    text = re.sub(r"[×╰─▶├│]", " ", stderr[start.end() if start else 0 :])  # noqa: RUF001
    # A build's own output comes first, and has the cause.
    causes = (
        re.findall(r"(?m)^(?:\w+Error: |.*: (?:fatal )?error: ).*", stderr[: start.start()])
        if start
        else []
    )
    text = causes[0] if causes else text
    text = re.sub(r"https?://[^\s`)]+", "<index>", text.replace(f"{work}/", ""))
    text = " ".join(re.sub(r"(?s)\bhint: .*", "", text).split())
    return text if len(text) <= 600 else f"{text[:200]} ... {text[-400:]}"
