"""The container of one run: no network, no privileges, and limits behind the supervisor's own."""

import functools
import itertools
import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest, Mount, Ulimit

from torchwhen.common.errors import Unavailable
from torchwhen.model.job import Job
from torchwhen.running import host, supervisor
from torchwhen.running.docker import view
from torchwhen.running.docker.engine import Image, image_for
from torchwhen.running.stage import Stage, Start

_RELAY = [sys.executable, "-P", str(Path(__file__).with_name("relay.py"))]
LABEL = "torchwhen"

_SUPERVISOR = "/torchwhen-supervisor"
# The supervisor should reach the limit first, since it can tell where the script was.
_HEADROOM_BYTES = 1 << 30
_MOST_THREADS = 16384
_INHERITED_LIMITS = {"nofile": resource.RLIMIT_NOFILE, "stack": resource.RLIMIT_STACK}


def identity(job: Job) -> str:
    """The image's id. Raises before a CUDA build is downloaded for an engine that has no GPUs."""
    if job.device == "cpu" or not host.gpu():  # a cell with no GPU has its own reason not to run
        return image_for("cpu").id
    image = image_for("cuda")
    if problem := _problem_with_gpus(image):
        raise Unavailable(f"a GPU in a container needs the NVIDIA Container Toolkit. {problem}")
    return image.id


@contextmanager
def supervised(job: Job, stage: Stage, order: Path, transcripts: Sequence[Path]) -> Iterator[Start]:
    """How to start the supervisor in a container."""
    for path in transcripts:
        path.touch()  # only what exists can be mounted
    probes = [job.probe.folder] if job.probe else []
    wanted = settings(
        job, stage, image_for(job.device), order, [*transcripts, *job.writable, *probes]
    )
    yield Start(_RELAY, [wanted, variables(job, stage)])
    view.require_plain_files(stage)


def settings(
    job: Job, stage: Stage, image: Image, order: Path, writable: Sequence[Path]
) -> dict[str, Any]:
    """For the SDK's `containers.create`. The script's variables are not among them."""
    program = Mount(_SUPERVISOR, supervisor.__path__[0], "bind", read_only=True)
    gpus = _gpu_choice(stage.variables) if job.device == "cuda" else []
    return _isolated(image, gpus) | {
        # As the first process it cannot be killed from inside. The worker is its child, so the
        # worker's signals keep their usual meaning and no init is needed.
        "entrypoint": ["/usr/bin/python3", "-I", "-c", supervisor.START, _SUPERVISOR],
        "command": [str(order)],
        "mounts": [program, *view.mounts(stage, writable)],
        "tmpfs": dict.fromkeys(("/tmp", "/var/tmp"), "exec,mode=1777"),
        "mem_limit": job.memory + _HEADROOM_BYTES,
        "memswap_limit": job.memory + _HEADROOM_BYTES,
        "shm_size": job.memory + _HEADROOM_BYTES,  # DataLoader's workers pass tensors through it
        "pids_limit": _MOST_THREADS,
        "ulimits": [
            Ulimit(name=name, soft=soft, hard=hard)
            for name, limit in _INHERITED_LIMITS.items()
            for soft, hard in [resource.getrlimit(limit)]
        ],
    }


def variables(job: Job, stage: Stage) -> dict[str, str]:
    """Inside, the chosen GPUs are numbered from 0, and the toolkit supplies the driver."""
    if job.device == "cpu":
        return stage.variables
    hosts = {"CUDA_VISIBLE_DEVICES"} | ({"LD_LIBRARY_PATH"} - job.variables.keys())
    return {name: value for name, value in stage.variables.items() if name not in hosts}


def _isolated(image: Image, gpus: list[DeviceRequest]) -> dict[str, Any]:
    return {
        "image": image.id,
        "labels": [LABEL],
        "network_mode": "none",
        "hostname": "localhost",  # torch.distributed looks its own name up
        "read_only": True,
        "user": "0:0" if image.rootless else f"{os.getuid()}:{os.getgid()}",
        "group_add": [] if image.rootless else [str(group) for group in os.getgroups()],
        "userns_mode": "host",  # under userns-remap, the user's files would be a stranger's
        "cap_drop": ["ALL"],
        # SELinux would deny the mounts unless the user's files were labelled anew.
        "security_opt": ["no-new-privileges", "label=disable"],
        "log_config": {"type": "none"},  # output may repeat a secret
        "use_config_proxy": False,  # a proxy's address may hold a password
        "device_requests": gpus,
        # NVIDIA's base images ask for every GPU, and get them where its runtime is the default.
        "environment": {} if gpus else {"NVIDIA_VISIBLE_DEVICES": "void"},
    }


def _gpu_choice(variables: dict[str, str]) -> list[DeviceRequest]:
    if (visible := variables.get("CUDA_VISIBLE_DEVICES")) is None:
        return [DeviceRequest(count=-1, capabilities=[["gpu"]])]
    # CUDA stops reading the list at the first entry that is no device, such as -1.
    entries = (entry.strip() for entry in visible.split(","))
    chosen = list(itertools.takewhile(lambda entry: entry[:1].isalnum(), entries))
    return [DeviceRequest(device_ids=chosen, capabilities=[["gpu"]])] if chosen else []


@functools.cache
def _problem_with_gpus(image: Image) -> str:
    """The toolkit mounts nvidia-smi, so this also catches an engine that ignores the request."""
    probe = _isolated(image, _gpu_choice(dict(os.environ))) | {"entrypoint": ["nvidia-smi", "-L"]}
    with subprocess.Popen(
        _RELAY,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as relay:
        assert relay.stdin and relay.stdout
        print(json.dumps(probe) + "\n", file=relay.stdin, flush=True)
        said = relay.stdout.read().strip()
    return "" if said.startswith("GPU ") else said or "nvidia-smi found no GPU there"
