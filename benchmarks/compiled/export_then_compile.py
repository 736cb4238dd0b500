"""Export a module, save and load it, and compile the result. 2.0 has no torch.export."""

import io

import torch


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(x).sigmoid() * 3


torch.manual_seed(0)
x, saved = torch.randn(2, 4), io.BytesIO()
torch.export.save(torch.export.export(Scaled(), (x,)), saved)
saved.seek(0)
with torch.no_grad():
    print(torch.compile(torch.export.load(saved).module())(x).tolist())
