# /// script
# [tool.torchwhen]
# title = "A second backward pass through batch norm segfaults on CUDA"
# link = "https://github.com/pytorch/pytorch/issues/2264"
# devices = ["cuda", "cpu"]
# failure = "^crash"
# reported = { fixed = "0.2.0", note = "Seen on CUDA, on a development build of August 2017" }
#
# [tool.torchwhen.variants]
# no-exp = { args = ["no-exp"], control = true, about = "without exp; reported to pass" }
# no-batchnorm = { args = ["no-batchnorm"], control = true, about = "without batch norm; reported to pass" }
# ///
import sys

import torch
from torch import nn
from torch.autograd import Variable

variant = sys.argv[1] if len(sys.argv) > 1 else ""


def placed(thing):
    return thing.cuda() if torch.cuda.is_available() else thing


torch.manual_seed(0)
norm, linear = placed(nn.BatchNorm2d(3)), placed(nn.Linear(48, 2))
images = Variable(placed(torch.randn(4, 3, 4, 4)), requires_grad=True)
features = images if variant == "no-batchnorm" else norm(images)
scores = linear(features.view(4, 48))
total = (scores if variant == "no-exp" else scores.exp()).sum()
(gradient,) = torch.autograd.grad(total, images, create_graph=True)
gradient.sum().backward()
