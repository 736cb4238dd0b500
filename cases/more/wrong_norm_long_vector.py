# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/20551"
# ///
"""The norm of a long float32 vector comes out far too small."""

import torch

torch.set_num_threads(1)
count = 36000000
got = torch.ones(count).norm().item()
assert abs(got - count**0.5) < 0.01 * count**0.5, got
