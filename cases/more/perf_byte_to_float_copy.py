# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/31271"
# ///
"""Converting bytes to floats by copy_ became several times slower."""

import torch

torch.set_num_threads(1)
raw = torch.ones(500000, dtype=torch.uint8)
cooked = torch.zeros(500000)


def kernel():
    for _ in range(100):
        cooked.copy_(raw)


if __name__ == "__main__":
    kernel()
