"""On a slim build, end any process that reaches for what was left out, and leave a mark."""

import functools
import os
import sys
from types import ModuleType
from typing import Any, Callable, Optional

from .imports import after_import, on_lookup

# These need the GPU libraries, yet can fail or mislead before any stand-in is called.
_GATEWAYS = {
    "torch.__config__": ("show",),
    "torch.backends.cudnn": ("version",),
}
_LEFT_OUT_PACKAGES = ("triton", "nvidia", "cuda")
# The words of c10/cuda/CUDAFunctions.cpp.
_NO_GPU = "No CUDA GPUs are available"
_NO_DRIVER = (
    "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU and "
    "installed a driver from http://www.nvidia.com/Download/index.aspx"
)

# The same path as in standin.c.
_MARK = os.path.join(os.environ.get("TORCHWHEN_MARKS", ""), str(os.getpid()))


def install() -> None:
    for module_name, functions in _GATEWAYS.items():
        for function in functions:
            after_import(module_name, functools.partial(_guard, function))
    after_import("torch.library", _excuse_missing_cuda_kernels)
    after_import("torch", lambda _: open(_MARK, "a").close())
    after_import("torch", _load_further_standins)
    after_import("torch", _refuse_to_start_cuda)
    on_lookup(_check_package)


def _load_further_standins(_torch: ModuleType) -> None:
    """Those that other packages need; see envs/standins.py."""
    import ctypes

    for folder in (os.path.join(str(site), "torchwhen_standins") for site in sys.path):
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            ctypes.CDLL(os.path.join(folder, name), ctypes.RTLD_GLOBAL)


def _armed() -> bool:
    return os.path.exists(_MARK)


def _leave_mark(what: str) -> None:
    with open(_MARK, "a") as mark:
        mark.write(what)
    os._exit(70)


def _guard(name: str, module: ModuleType) -> None:
    original: Optional[Callable[..., Any]] = getattr(module, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if _armed():
            _leave_mark(module.__name__ + "." + name)
        return original(*args, **kwargs)

    setattr(module, name, guarded)


def _refuse_to_start_cuda(torch: Any) -> None:
    """With no GPU in sight a whole install could only raise, so raise the same error here."""

    def start() -> None:
        if torch._C._cuda_getDeviceCount():
            _leave_mark("a GPU")
        raise RuntimeError(_NO_GPU if _has_driver() else _NO_DRIVER)

    if hasattr(getattr(torch, "_C", None), "_cuda_init"):
        torch._C._cuda_init = start


def _has_driver() -> bool:
    import ctypes

    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def _check_package(name: str, _package_path: object, asker: str) -> None:
    # torch looks for these itself whenever it builds an optimizer, and uses them only on a GPU.
    if name in _LEFT_OUT_PACKAGES and not _is_torchs(asker):
        _leave_mark("import " + name)


def _is_torchs(file: str) -> bool:
    folders = getattr(sys.modules.get("torch"), "__path__", ())
    return file.startswith(tuple(folder + os.sep for folder in folders))


def _excuse_missing_cuda_kernels(library: Any) -> None:
    """From 2.16, import wraps some CUDA kernels and fails if they are not registered."""
    original = getattr(library, "get_kernel", None)
    if original is None:
        return

    @functools.wraps(original)
    def get_kernel(op: Any, dispatch_key: Any) -> Any:
        if "CUDA" not in str(dispatch_key):
            return original(op, dispatch_key)
        if _armed():
            _leave_mark("torch.library.get_kernel")
        return None

    library.get_kernel = get_kernel
