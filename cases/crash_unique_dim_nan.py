# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/71089"
# ///
"""Row-wise unique dies when the data holds a NaN."""

import torch

readings = torch.tensor([[float("nan"), 2.0], [float("nan"), 2.0]])
for _ in range(5):
    torch.unique(readings[:1, 0].clone(), dim=0)
    torch.unique(readings, dim=0)
