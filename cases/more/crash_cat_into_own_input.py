# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/30562"
# ///
"""Concatenating into an empty tensor that is also an input corrupts memory."""

import torch

torch.manual_seed(0)
for _ in range(30):
    history = torch.zeros(0)
    try:
        torch.cat([history, torch.randn(5, 9)], 0, out=history)
    except RuntimeError:
        pass
