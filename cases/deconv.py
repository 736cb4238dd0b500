# /// script
# [tool.torchwhen]
# title = "A transposed convolution on a 1x128x1248x1712 input"
# devices = ["cpu", "cuda"]
# failure = "^crash"
# timeout = 120
# needs-memory = "2.5 GB"
# reported = { fixed = "0.4.1", note = "A development build of 0.4.0 segfaults in col2im on the CPU. The fix's release is approximate" }
#
# [tool.torchwhen.variants]
# small = { args = ["4", "2", "156", "214"], control = true, needs-memory = "200 MB", about = "a 156x214 input" }
# overflow = { args = ["64", "4"], needs-memory = "14 GB", timeout = 900, about = "64 output channels and a 4x4 kernel, which overflow a 32-bit index; our guess at the report's layer" }
# square = { args = ["64", "4", "2048", "2048"], needs-memory = "26 GB", timeout = 1800, about = "the same on 2048x2048; reported to pass" }
# ///
import sys

import torch
from torch import nn
from torch.autograd import Variable

given = [int(word) for word in sys.argv[1:]]
outputs, side, height, width = given + [4, 2, 1248, 1712][len(given) :]
padding = side // 2 - 1  # so that the output is twice the size

torch.manual_seed(0)
layer = nn.ConvTranspose2d(128, outputs, side, stride=2, padding=padding, bias=False)
layer.weight.requires_grad = False
# A row term plus a column term: every pixel differs, and NumPy fills a gigabyte far sooner.
rows, columns = torch.randn(1, 128, height, 1), torch.randn(1, 128, 1, width)
pixels = torch.from_numpy(rows.numpy() + columns.numpy())
if torch.cuda.is_available():
    layer, pixels = layer.cuda(), pixels.cuda()
image = Variable(pixels)


def kernel():
    return layer(image).data


def direct_sum(channel, y, x):
    total = 0.0
    for row in range((y + padding) % 2, side, 2):
        for column in range((x + padding) % 2, side, 2):
            top, left = (y + padding - row) // 2, (x + padding - column) // 2
            if 0 <= top < height and 0 <= left < width:
                weights = layer.weight.data[:, channel, row, column]
                total += float((pixels[0, :, top, left] * weights).sum())
    return total


def verify(result):
    assert tuple(result.size()) == (1, outputs, 2 * height, 2 * width), result.size()
    for channel in (0, outputs // 2, outputs - 1):
        for y, x in ((0, 0), (height, width + 1), (2 * height - 2, 2 * width - 1)):
            got, expected = float(result[0, channel, y, x]), direct_sum(channel, y, x)
            assert abs(got - expected) < 1e-2, (channel, y, x, got, expected)


if __name__ == "__main__":
    verify(kernel())
