# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/34279"
# ///
"""The norm over a trailing axis of length two is very slow."""

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
spectrum = torch.randn(300, 400, 2)


def kernel():
    spectrum.norm(2, 2)


if __name__ == "__main__":
    kernel()
