"""Find the PyTorch release that broke a script, and the one that fixed it."""

from torchwhen.common.errors import BadInput, TorchwhenError
lazy from torchwhen.api import bisect, explain, matrix

__all__ = ["BadInput", "TorchwhenError", "bisect", "explain", "matrix"]
