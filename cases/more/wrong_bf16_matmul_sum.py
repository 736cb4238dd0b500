# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/83863"
# ///
"""A bfloat16 matrix product stops accumulating at 256."""

import torch

left = torch.ones(4, 768).to(torch.bfloat16)
right = torch.ones(768, 4).to(torch.bfloat16)
got = torch.mm(left, right).float()
assert got.view(-1).tolist() == [768.0] * 16, got
