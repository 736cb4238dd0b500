"""Calls to uv, with the settings that would swap torch taken away."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torchwhen import interrupt
from torchwhen.errors import Unavailable

_MEDDLING = re.compile(
    r"UV_(CONSTRAINT|OVERRIDE|EXCLUDE|TORCH_BACKEND|PYTHON|SYSTEM_PYTHON|INDEX_URL|REQUIRE_HASHES"
    r"|COMPILE_BYTECODE)|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME)"
)


@dataclass(frozen=True)
class Uv:
    index: str
    offline: bool

    def run(
        self, arguments: Sequence[str], work: Path, *, stdin: str = "", cache: Path | None = None
    ) -> str:
        """By default its cache dies with `work`: layers are the only copy of what is installed."""
        variables = {k: v for k, v in os.environ.items() if not _MEDDLING.fullmatch(k)}
        variables |= {"UV_DEFAULT_INDEX": self.index, "UV_CACHE_DIR": str(cache or work / "uv")}
        variables.pop("UV_NO_CACHE", None)
        done = subprocess.run(
            [find_uv_bin(), *arguments, "--color=never", *(["--offline"] * self.offline)],
            input=stdin,
            env=variables,
            cwd=work,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            interrupt.check()
            raise Unavailable(_reason(done.stderr))
        return done.stdout

    def install(self, pins: Sequence[str], python: Path, target: Path) -> None:
        command = ["pip", "install", "--no-deps", "-r", "-", "--python", str(python)]
        self.run([*command, "--target", str(target)], target.parent.parent, stdin="\n".join(pins))


def _reason(stderr: str) -> str:
    """uv's complaint on one line, without the addresses of the user's indexes."""
    start = re.search(r"(?m)^\s*(error:|×)", stderr)  # noqa: RUF001
    text = re.sub(r"[×╰─▶├│]", " ", stderr[start.end() if start else 0 :])  # noqa: RUF001
    return " ".join(re.sub(r"https?://[^\s`)]+", "<index>", text).split())[:600]
