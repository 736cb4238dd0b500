# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/183812"
# ///
"""scatter_reduce with amax became many times slower."""

import torch

torch.manual_seed(0)
pooled = torch.zeros(48, 32, 96)
slots = torch.randint(0, 32, (48, 160, 96))
values = torch.randn(48, 160, 96)


def kernel():
    for _ in range(4):
        pooled.scatter_reduce(1, slots, values, "amax", include_self=False)


if __name__ == "__main__":
    kernel()
