# /// script
# [tool.torchwhen]
# title = "PReLU's weight gradient segfaults on CUDA when the input needs no gradient"
# link = "https://github.com/pytorch/pytorch/issues/10723"
# devices = ["cuda", "cpu"]
# failure = "^crash"
# reported = { good = "0.3.1", bad = ["0.4.0", "0.4.1"], fixed = "1.0.0", note = "CUDA only" }
#
# [tool.torchwhen.variants]
# minimal = { args = ["minimal"], about = "PReLU on one number" }
# cpu = { args = ["cpu"], control = true, about = "the same on the CPU; reported to pass" }
# input-grad = { args = ["input-grad"], control = true, about = "the input needs a gradient; reported to pass" }
# swapped = { args = ["swapped"], control = true, about = "the convolution comes first; reported to pass" }
# ///
import sys

import torch
from torch import nn
from torch.autograd import Variable

variant = sys.argv[1] if len(sys.argv) > 1 else ""
on_gpu = torch.cuda.is_available() and variant != "cpu"


def placed(thing):
    return thing.cuda() if on_gpu else thing


torch.manual_seed(0)
if variant == "minimal":
    placed(nn.PReLU())(Variable(placed(torch.randn(1, 1)))).sum().backward()
else:
    layers = [nn.PReLU(), nn.Conv2d(134, 3, 1, bias=False)]
    model = placed(nn.Sequential(*(layers[::-1] if variant == "swapped" else layers)))
    images = Variable(placed(torch.randn(2, 134, 256, 256)), requires_grad=variant == "input-grad")
    target = Variable(placed(torch.randn(2, 3, 256, 256)))
    nn.L1Loss()(model(images), target).backward()
