# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/53485"
# ///
"""A Poisson distribution rejects a rate of zero."""

import torch

torch.manual_seed(0)
spike_rates = torch.tensor([4.0, 0.0, 1.5])
torch.distributions.Poisson(spike_rates).sample()
