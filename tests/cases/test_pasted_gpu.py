"""A script is said to need CUDA only when it cannot get by without."""

import pytest

from torchwhen.cases.pasted.gpu import cuda_line, device_line


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("torch.ones(1).cuda()", 1),
        ("x = torch.ones(1)\nx = x.cuda()", 2),
        ("torch.ones(1, device='cuda')", 1),
        ("nn.Linear(1, 1).to('cuda:0')", 1),
        ("dev = 'cuda'\nprint(dev)\ntorch.rand(1, device=dev)", 3),
        ("dev = torch.device('cuda', 0)\ntorch.rand(1).to(dev)", 2),
        ("torch.cuda.FloatTensor(2)", 1),
        ("print(torch.cuda.is_available())\ntorch.cuda.synchronize()", 2),
        ("torch.set_default_device('cuda')\ntorch.ones(1)", 2),
        ("def kernel():\n    torch.ones(1).cuda()", 2),
        ("def f():\n    torch.ones(1).cuda()\nif __name__ == '__main__':\n    f()", 2),
        ("with torch.no_grad():\n    for i in range(2):\n        torch.ones(1).cuda()", 3),
    ],
)
def test_certain_use_is_found(code: str, line: int) -> None:
    assert cuda_line(code) == line


@pytest.mark.parametrize(
    "code",
    [
        "if torch.cuda.is_available():\n    torch.ones(1).cuda()",
        "dev = 'cuda' if torch.cuda.is_available() else 'cpu'\ntorch.ones(1, device=dev)",
        "dev = 'cuda'\nif cpu:\n    dev = 'cpu'\ntorch.ones(1, device=dev)",
        "gpu and torch.ones(1).cuda()",
        "try:\n    torch.ones(1).cuda()\nexcept Exception:\n    pass",
        "with pytest.raises(Exception):\n    torch.ones(1).cuda()",
        "def f():\n    torch.ones(1).cuda()",
        "def f():\n    if cpu:\n        return\n    torch.ones(1).cuda()\nf()",
        "def check():\n    if cpu:\n        sys.exit()\ncheck()\ntorch.ones(1).cuda()",
        "for i in gpus:\n    torch.ones(1).cuda(i)",
        "torch.cuda.manual_seed(0)\ntorch.backends.cudnn.benchmark = True",
        "torch.device('cuda')\ntorch.cuda.empty_cache()",
        "loss = nn.MSELoss()\nloss.cuda()",
        "parser.add_argument(device='cuda')",
        "torch.Tensor.cuda = lambda x: x\ntorch.ones(1).cuda()",
        "torch.set_default_device('cuda')\ntorch.ones(1, device='cpu')",
        "# x.cuda()\nprint('x.cuda()')",
        "x.cuda(",
    ],
)
def test_guarded_or_harmless_use_is_not(code: str) -> None:
    assert cuda_line(code) is None


def test_other_devices() -> None:
    code = "torch.ones(1, device='mps')"
    assert (device_line(code, "mps"), device_line(code, "xpu")) == (1, None)
