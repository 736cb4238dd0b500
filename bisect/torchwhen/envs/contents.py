"""What a slim build leaves out."""

import re
from pathlib import PurePosixPath

from torchwhen.model.release import Release

_GPU_LIBRARY = re.compile(
    r"lib(torch_(cuda|nvshmem)|caffe2_(gpu|nvrtc|detectron_ops_gpu)|thnvrtc|nvfuser"
    r"|nv(rtc|JitLink|shmem|ToolsExt|perf)|nccl|cu(da\.|blas|dnn|fft|file|pti|rand|solver|sparse))"
)
_HEADER = re.compile(r"torch/(lib/)?include/")
_UNUSED_FILE = re.compile(
    r"torch/(test/|bin/(?!torch_shm_manager))|caffe2/python/.*\.so$|.*\.a$"
    r"|nvfuser/.*\.so$|torch/_nccl_ep\."
)
# Until 1.3, torch parses these while it is imported.
_READ_AT_IMPORT = re.compile(r".*/TH(CU)?NN\.h$")


def is_gpu_package(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-")) or name in ("triton", "pytorch-triton")


def is_cuda_runtime(package: str) -> bool:
    """The one GPU package that stays: libc10_cuda asks it how many devices there are."""
    return package.startswith("nvidia-cuda-runtime")


def is_gpu_library(name: str) -> bool:
    return bool(_GPU_LIBRARY.match(name))


def is_hardly_slimmer(release: Release) -> bool:
    """On PyPI, these have their CPU and GPU code in one library: five times the usual download."""
    from_pypi = any(build.source == "pypi" for build in release.builds[:1])
    return from_pypi and (1, 2) <= release.version.release < (1, 5)


def is_kept(member: str) -> bool:
    name = PurePosixPath(member).name
    # NVTX is tiny, and profiling ranges call it on any device.
    if _READ_AT_IMPORT.match(member) or name.startswith("libnvToolsExt"):
        return True
    unused = _HEADER.match(member) or _UNUSED_FILE.match(member)
    return not (unused or (".so" in name and is_gpu_library(name)))


def is_header_left_out(member: str) -> bool:
    return bool(_HEADER.match(member)) and not is_kept(member)
