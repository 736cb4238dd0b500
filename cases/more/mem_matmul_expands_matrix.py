# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/18862"
# metric = "memory"
# ///
"""A matrix times a batch of columns makes one copy of the matrix per column."""

import torch

torch.manual_seed(0)
operator = torch.randn(1000, 1000)
columns = torch.randn(64, 1000, 1)


def kernel():
    torch.matmul(operator, columns)


if __name__ == "__main__":
    kernel()
