"""The Docker engine, and torchwhen's two images on it."""

import functools
import os
import platform
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import docker
from docker.errors import APIError, DockerException, ImageNotFound

from torchwhen.common import shipped
from torchwhen.common.errors import BadInput, TorchwhenError
from torchwhen.common.text import without_credentials
from torchwhen.model.results import Device
from torchwhen.progress import Progress

IMAGES: dict[Device, str] = {"cpu": "torchwhen-cpu", "cuda": "torchwhen-cuda"}
_PATIENCE_SECONDS = 20  # for an answer; a build has no limit


@dataclass(frozen=True)
class Image:
    id: str
    rootless: bool  # its engine's containers know the user as root


@functools.cache
def image_for(device: Device) -> Image:
    """Looked up once, so that a rebuild cannot change the image in the middle of a bisect."""
    with _connected() as client:
        engine = client.info()
        # Only then do mounts name the same files, and do timings describe this machine.
        if engine.get("KernelVersion") != platform.release():
            raise TorchwhenError(
                "--runner docker needs an engine on this machine's own Linux kernel. This one is"
                f" remote or in a virtual machine ({engine.get('OperatingSystem')})."
            )
        try:
            found = client.images.get(IMAGES[device])
        except ImageNotFound:
            message = f"Docker has no {IMAGES[device]} image. Build it with `torchwhen images`."
            raise TorchwhenError(message) from None
    return Image(str(found.id), "name=rootless" in (engine.get("SecurityOptions") or ()))


def build_images(base: str | None, progress: Progress) -> Iterator[tuple[str, str]]:
    """Yields each image's name and id. The CUDA image is built on the CPU one."""
    if base is not None and not re.fullmatch(r"[A-Za-z0-9][\w./:@-]*", base, re.ASCII):
        raise BadInput(f"--base {base!r} is not an image's name, such as debian:12-slim.")
    with _connected() as client:
        for device, name in IMAGES.items():
            with progress.doing(f"Building {name}"):
                _build(client, device, base, progress)
            yield name, str(client.images.get(name).id)
            base = name


def _build(
    client: docker.DockerClient, device: Device, base: str | None, progress: Progress
) -> None:
    events = client.api.build(
        path=str(shipped.DOCKERFILES),
        dockerfile=f"{device}.Dockerfile",
        tag=IMAGES[device],
        buildargs={"BASE": base} if base else None,
        network_mode="host",  # apt reaches the mirror or proxy that this machine reaches
        rm=True,
        forcerm=True,
        decode=True,
    )
    for event in events:
        if error := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise TorchwhenError(
                f"{IMAGES[device]} did not build: {error.strip()}\n"
                "--base takes any image of Debian 12, Ubuntu 22.04 or later that Docker can get."
            )
        if text := re.sub(r"\x1b\[\d*m", "", event.get("stream", "")).strip():
            progress.say("\n".join(text.splitlines()))


@contextmanager
def _connected() -> Iterator[docker.DockerClient]:
    try:
        with closing(docker.from_env(timeout=_PATIENCE_SECONDS)) as client:
            yield client
    except APIError as error:
        raise TorchwhenError(f"Docker refused: {error.explanation}") from None
    except (DockerException, OSError) as error:  # the errors of requests are OSErrors
        where = f" at {address}" if (address := os.environ.get("DOCKER_HOST")) else ""
        raise TorchwhenError(
            without_credentials(f"No Docker engine answers{where} ({_first_cause(error)}).")
            + " Start one that you may use, or point DOCKER_HOST at it."
        ) from None


def _first_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
