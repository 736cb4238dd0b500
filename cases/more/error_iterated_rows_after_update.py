# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/47899"
# ///
"""Rows taken by iterating over a parameter become unusable once it is updated in place."""

import torch

matrix = torch.ones(3, 2, requires_grad=True)
rows = list(matrix)
with torch.no_grad():
    matrix.mul_(0.9)
sum(row.pow(2).sum() for row in rows).backward()
