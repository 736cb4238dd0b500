# /// script
# [tool.torchwhen]
# title = "A loss summed over every pair of filters builds a very deep graph"
# link = "https://github.com/pytorch/pytorch/issues/5534"
# devices = ["cpu", "cuda"]
# failure = "^crash"
# timeout = 120
# reported = { bad = "0.4.0", fixed = "0.4.1", note = "With 640 filters, on CUDA, freeing the graph overflows the stack. The fix's release is approximate" }
#
# [tool.torchwhen.variants]
# small = { args = ["24"], control = true, about = "24 filters; small layers are reported to pass" }
# medium = { args = ["160"], needs-memory = "2 GB", about = "160 filters" }
# deep = { args = ["640", "1"], needs-memory = "5 GB", timeout = 900, about = "640 filters of one channel: the report's depth" }
# report = { args = ["640"], needs-memory = "29 GB", timeout = 3600, about = "the report's 640 filters of 640 channels" }
# ///
import sys

import torch
from torch import nn

count = int(sys.argv[1]) if len(sys.argv) > 1 else 96
channels = int(sys.argv[2]) if len(sys.argv) > 2 else 640

torch.manual_seed(0)
layer = nn.Conv2d(channels, count, 3, bias=False)
if torch.cuda.is_available():
    layer = layer.cuda()


def kernel():
    layer.zero_grad()
    filters = [layer.weight[index] for index in range(count)]
    total = 0
    for one in filters:
        for other in filters:
            total = total + (one - other + 1e-7).pow(2).sum().sqrt()
    loss = total * -0.1
    loss.backward()
    return float(loss.data.sum())


def verify(loss):
    # |a - b|^2 = |a|^2 + |b|^2 - 2ab. The 1e-7 is far below the tolerance.
    flat = layer.weight.data.double().view(count, -1)
    squares = (flat * flat).sum(1).view(count, 1)
    distances = (squares + squares.t() - 2 * flat.mm(flat.t())).clamp(min=0).sqrt()
    expected = -0.1 * float(distances.sum())
    assert abs(loss - expected) < 1e-2 * abs(expected), (loss, expected)


if __name__ == "__main__":
    verify(kernel())
