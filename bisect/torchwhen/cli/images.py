"""The command that builds the docker runner's images."""

from typing import Annotated

from typer import Option

from torchwhen.cli import output
lazy from torchwhen.running.docker import engine

_Base = Annotated[
    str | None,
    Option("--base", metavar="IMAGE", help="A Debian or Ubuntu image in place of debian:12-slim."),
]


def images(base: _Base = None) -> None:
    """Build the CPU and CUDA images for --runner docker."""
    for name, identity in engine.build_images(base, output.progress()):
        print(name, identity, flush=True)
