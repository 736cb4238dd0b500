# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/32699"
# ///
"""Integer fmod with a zero among the divisors raises SIGFPE."""

import torch

ticks = torch.tensor([9, 14, 3])
periods = torch.tensor([4, 0, 2])
try:
    torch.fmod(ticks, periods)
except (RuntimeError, ZeroDivisionError):
    pass
