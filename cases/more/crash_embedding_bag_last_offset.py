# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/90358"
# ///
"""EmbeddingBag writes past its output when the closing offset leaves ids unused."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
vectors = torch.randn(16, 20).t()
ids = torch.arange(18)
bounds = torch.tensor([0, 4, 9, 13, 13])
for _ in range(50):
    try:
        F.embedding_bag(ids, vectors, bounds, mode="sum", include_last_offset=True)
    except (RuntimeError, IndexError):
        pass
