# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/111189"
# ///
"""Sorting a long integer vector mixing negative and huge values writes out of bounds."""

import torch

torch.set_num_threads(1)
for count in (40000, 50000, 70000):
    keys = torch.full((count,), -1, dtype=torch.int32)
    keys[:300] = 2**31 - 1
    ordered = keys.sort()[0]
    assert ordered.tolist() == sorted(keys.tolist())
