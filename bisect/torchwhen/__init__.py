"""Find the PyTorch release that broke a script, and the one that fixed it."""

from typing import TYPE_CHECKING

from torchwhen.common.errors import BadInput, TorchwhenError

if TYPE_CHECKING:
    from torchwhen.api import bisect, matrix

__all__ = ["BadInput", "TorchwhenError", "bisect", "matrix"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `torchwhen --help` does not wait for them.
    if name in ("bisect", "matrix"):
        from torchwhen import api

        return getattr(api, name)
    raise AttributeError(f"module 'torchwhen' has no attribute {name!r}")
