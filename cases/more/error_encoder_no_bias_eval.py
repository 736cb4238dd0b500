# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/143293"
# ///
"""A Transformer encoder layer built without biases fails in eval mode."""

import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, bias=False).eval()
layer(torch.randn(2, 5, 8))
