# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/127055"
# ///
"""Attention with a sliding-window mask gives NaN on long sequences."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
steps = 700
position = torch.arange(steps)
lag = position.view(-1, 1) - position.view(1, -1)
window = torch.zeros(steps, steps).masked_fill((lag < 0) | (lag > 15), float("-inf"))
seq = torch.randn(1, 1, steps, 16)
got = F.scaled_dot_product_attention(seq, seq, seq, attn_mask=window)
want = torch.softmax(seq @ seq.transpose(2, 3) / 4 + window, -1) @ seq
assert (got - want).abs().max().item() < 1e-3
