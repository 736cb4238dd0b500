"""Fails on every release: a branch on a tensor's value cannot be part of one graph."""

import torch


def flipped(x):
    if x.sum() > 0:
        return x + 1
    return -x


print(torch.compile(flipped, backend="aot_eager")(torch.ones(3)).tolist())
torch._dynamo.reset()
torch.compile(flipped, fullgraph=True)(torch.ones(3))
