"""One graph for inputs of several lengths."""

import torch
from torch._dynamo.utils import counters


@torch.compile(dynamic=True)
def centred(x):
    return (x - x.mean(0)).tanh() / x.shape[0]


torch.manual_seed(0)
for rows in (5, 9, 33):
    print(centred(torch.randn(rows, 4))[0].tolist())
print("graphs:", counters["stats"]["unique_graphs"])
