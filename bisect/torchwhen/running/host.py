"""The hardware that cells run on."""

import functools
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import psutil

from torchwhen.common.files import digest
from torchwhen.common.text import plural
from torchwhen.releases.cuda import Gpu

LACKS_A_GPU = "this host has no NVIDIA GPU"


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return allowed or 1


def memory_bytes() -> int:
    limits = (_read(f"/sys/fs/cgroup/{n}") for n in ("memory.max", "memory/memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.strip().isdigit())])


def free_memory_bytes() -> int:
    return min(memory_bytes(), psutil.virtual_memory().available)


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for memory, in this cgroup or on the machine."""
    counters = _read("/sys/fs/cgroup/memory.events") + _read("/proc/vmstat")
    return sum(map(int, re.findall(r"(?m)^oom_kill (\d+)", counters)))


@functools.cache
def gpu() -> Gpu | None:
    """The NVIDIA GPU that a CUDA cell gets first."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if not wanted or not shutil.which("nvidia-smi"):
        return None
    fields = "index,uuid,name,driver_version"  # old drivers do not know compute_cap
    for index, uuid, name, driver, *capability in _gpus(f"{fields},compute_cap") or _gpus(fields):
        if wanted == index or wanted.startswith("MIG-") or uuid.startswith(wanted):
            digits = "".join(capability).replace(".", "")
            return Gpu(name, driver, int(digits) if digits.isdigit() else None)
    return None


def _gpus(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    rows = [line.split(", ") for line in done.stdout.splitlines()]
    return [row for row in rows if len(row) >= 4 and re.fullmatch(r"\d+(\.\d+)*", row[3])]


@functools.cache
def description() -> str:
    processor = _cpu_field("model name") or platform.machine()
    return ", ".join(filter(None, [processor, plural(cores(), "core"), str(gpu() or "")]))


@functools.cache
def identity() -> str:
    """Virtual machines share a model name; the instruction sets choose torch's kernels."""
    return digest(description(), _cpu_field("flags"), platform.libc_ver())


def _cpu_field(name: str) -> str:
    found = re.search(rf"(?m)^{name}\s*: (.*)", _read("/proc/cpuinfo"))
    return found[1] if found else ""


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
