# /// script
# [tool.torchwhen]
# title = "A ResNeXt bottleneck with a grouped convolution segfaults on the CPU"
# link = "https://github.com/pytorch/pytorch/issues/1374"
# devices = ["cpu", "cuda"]
# failure = "^crash"
# reported = { bad = "0.1.11", fixed = "0.1.12", note = "The report ran a whole ResNeXt" }
#
# [tool.torchwhen.variants]
# one-group = { args = ["1"], control = true, about = "an ordinary convolution; not in the report" }
# ///
import sys

import torch
from torch import nn
from torch.autograd import Variable

groups = int(sys.argv[1]) if len(sys.argv) > 1 else 8


def placed(thing):
    return thing.cuda() if torch.cuda.is_available() else thing


torch.manual_seed(0)
bottleneck = nn.Sequential(
    nn.Conv2d(64, 512, 1, bias=False),
    nn.BatchNorm2d(512),
    nn.ReLU(),
    nn.Conv2d(512, 512, 3, padding=1, groups=groups, bias=False),
    nn.BatchNorm2d(512),
    nn.ReLU(),
    nn.Conv2d(512, 64, 1, bias=False),
    nn.BatchNorm2d(64),
)
images = Variable(placed(torch.randn(8, 64, 32, 32)))
nn.ReLU()(images + placed(bottleneck)(images)).sum().backward()
