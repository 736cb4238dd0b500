"""A fused forward pass. The last digits show which vector instructions inductor chose."""

import torch


def gated(x, weight):
    return (x @ weight).sin().softmax(-1) * x.exp().sum(-1, keepdim=True)


torch.manual_seed(0)
x, weight = torch.randn(3, 67), torch.randn(67, 67)
found = torch.compile(gated)(x, weight)
torch.testing.assert_close(found, gated(x, weight))
print(found[:, :3].tolist())
