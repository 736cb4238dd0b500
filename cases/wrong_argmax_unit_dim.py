# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/38922"
# ///
"""argmax over an axis of length one returns non-zero indices for large inputs."""

import torch

torch.manual_seed(0)
torch.set_num_threads(2)
logits = torch.rand(70000, 1)
winners = logits.argmax(1)
assert winners.max().item() == 0, winners.max()
