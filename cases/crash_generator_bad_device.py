# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/42281"
# ///
"""Asking for a generator on an unusable device crashes while the error is cleaned up."""

import torch

try:
    torch.Generator(device="opengl")
except (RuntimeError, TypeError):
    pass
