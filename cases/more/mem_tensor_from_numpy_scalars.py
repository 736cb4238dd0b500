# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/24200"
# metric = "leak"
# ///
"""Building a tensor from a list of NumPy scalars leaks on every call."""

import numpy as np
import torch

torch.manual_seed(0)
samples = [np.float32(i) for i in range(20000)]


def kernel():
    torch.tensor(samples)


if __name__ == "__main__":
    kernel()
