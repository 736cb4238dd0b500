# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/88443"
# timeout = 5
# ///
"""Sampling a nearly flat von Mises distribution never returns."""

import torch

torch.manual_seed(0)
angles = torch.distributions.VonMises(torch.zeros(3), torch.full((3,), 2e-5))
angles.sample()
