# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/25994"
# ///
"""Backward through a depthwise convolution on small feature maps crashes."""

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
for side in (2, 4, 7, 14, 16):
    block = torch.nn.Sequential(
        torch.nn.Conv2d(16, 96, 1),
        torch.nn.Conv2d(96, 96, 3, padding=1, groups=96),
        torch.nn.Conv2d(96, 16, 1),
    )
    block(torch.randn(8, 16, side, side)).sum().backward()
