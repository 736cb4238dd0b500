"""Prove that a new environment works before any script is blamed for it."""

from torchwhen.envs.tools import run_tool
from torchwhen.envs.venv import Venv

IMPORTS = "import torch"
# Stand-ins are armed by now, so this also shows that everyday CPU work needs none of them.
COMPUTES = """
import torch
assert not torch.cuda.is_available()
torch.manual_seed(0)
layer = torch.nn.Linear(2, 2)
layer(torch.autograd.Variable(torch.ones(2, 2))).sum().backward()
"""
# A library may need one that a whole install lacks too, such as FFmpeg.
LOADS = """
import ctypes, re, torch
for path in {!a}:
    try:
        ctypes.CDLL(path)
    except OSError as error:
        if not re.match("lib(av|sw|sox|nvcuvid|cuda[.]).*: cannot open", str(error)):
            raise
"""
# One kernel of torch's own and one of cuBLAS. `is_available()` is true even where neither runs.
LAUNCHES_ON_GPU = """
import torch
twos = torch.ones(2, 2).cuda() * 2
assert twos.mm(twos).cpu().tolist() == [[8, 8], [8, 8]]
"""
_PATIENCE_SECONDS = 900  # an old build compiles its GPU code for a new GPU at first use


def problem_with(venv: Venv, code: str, variables: dict[str, str]) -> str | None:
    command = [str(venv.python), "-c", code]
    done = run_tool(command, venv.marks.parent, venv.variables | variables, "", _PATIENCE_SECONDS)
    if reached := venv.reached_for():
        return f"it needs {reached}"
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "Error" in line]
        return errors[-1][:300] if errors else f"exit status {done.returncode}"
    return None
