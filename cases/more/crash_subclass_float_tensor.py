# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/20052"
# ///
"""Instantiating a subclass of a legacy tensor type crashes."""

import torch

try:

    class Signal(torch.FloatTensor):
        pass

    Signal()
except (TypeError, RuntimeError):
    pass
