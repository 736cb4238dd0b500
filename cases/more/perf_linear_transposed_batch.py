# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/161564"
# ///
"""A product of a transposed batch and a frozen matrix falls back to many tiny products."""

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
tokens = torch.randn(2, 200, 512).transpose(0, 1)
projection = torch.randn(512, 512)


def kernel():
    for _ in range(2):
        torch.matmul(tokens, projection)


if __name__ == "__main__":
    kernel()
