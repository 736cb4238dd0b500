# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/20322"
# ///
"""index_copy_ with a source of too low a rank crashes instead of raising."""

import torch

table = torch.zeros(4, 6)
try:
    table.index_copy_(1, torch.tensor([2]), torch.ones(4))
except (RuntimeError, IndexError):
    pass
