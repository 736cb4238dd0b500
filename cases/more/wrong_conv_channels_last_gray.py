# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/82060"
# ///
"""A channels-last convolution over a one-channel image returns scrambled output."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
gray = torch.randn(1, 1, 60, 60)
taps = torch.randn(8, 1, 3, 3)
got = F.conv2d(gray, taps.to(memory_format=torch.channels_last))
want = sum(
    gray[:, :, r : r + 58, c : c + 58] * taps[:, 0, r, c].view(1, 8, 1, 1)
    for r in range(3)
    for c in range(3)
)
assert (got - want).abs().max().item() < 1e-3
