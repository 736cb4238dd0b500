# /// script
# [tool.torchwhen]
# link = "https://github.com/pytorch/pytorch/issues/109948"
# ///
"""Freeing a very long chain of row assignments overflows the stack."""

import torch


def fill():
    row = torch.ones(2, requires_grad=True)
    sheet = torch.zeros(4, 2)
    for step in range(500000):
        sheet[step % 4] = row


fill()
