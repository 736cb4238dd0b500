import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from torchwhen.cases.making import make_case
from torchwhen.running.code import Code
from torchwhen.running.lacks import what_is_lacking


@pytest.mark.parametrize(
    ("body", "outcome", "detail"),
    [
        ("print('fine')", "pass", ""),
        ("import sys; sys.exit(0)", "pass", ""),
        ("x = 1\ntorch.segfault(\n)", "crash", "SIGSEGV at line 3"),
        ("import atexit; atexit.register(torch.segfault)", "crash", "SIGSEGV at exit"),
        ("import os; os.abort()", "crash", "SIGABRT at line 2"),
        ("assert 1 == 2, 'sum'", "wrong", "AssertionError at line 2: sum"),
        ("torch.check_arguments()", "error", "AssertionError at line 2: torch's own assertion"),
        ("print(\n  1,\n  {}[3])", "error", "KeyError at line 2: 3"),
        ("import sys; sys.exit(7)", "error", "exit status 7"),
        ("assert 0, 'out of memory'", "wrong", "line 2"),
        ("try: {}[1]\nexcept KeyError: raise SystemExit(1)", "error", "KeyError at line 2"),
        ("import faulthandler as f; f.enable()\ntorch.segfault()", "crash", "SIGSEGV at line 3"),
        ("def kernel(): pass\ndef verify(r): assert r\nraise SystemExit(0)", "wrong", "line 3"),
        ("bytearray(1 << 60)", "oom", "MemoryError at line 2"),
        ("def kernel():\n  return 1\ndef verify(r):\n  assert r == 2", "wrong", "line 5"),
        ("def kernel():\n  return 1\ndef verify(r):\n  return r == 2", "wrong", "returned False"),
        # A failure counts wherever it happens.
        (
            "import threading\ndef check():\n    assert 0\nthreading.Thread(target=check).start()",
            "wrong",
            "AssertionError at line 4 in a thread",
        ),
        (
            "import multiprocessing as m\n"
            "m.get_context('fork').Process(target=torch.segfault).start()",
            "crash",
            "in a child process",
        ),
        (
            "import subprocess, sys\n"
            "subprocess.run([sys.executable, '-c', 'import torch; torch.segfault()'])",
            "crash",
            "in a child process",
        ),
        ("def test_fine(): pass\ndef test_sum():\n    assert 1 == 2", "wrong", "line 4"),
        ("def test_fine(): pass", "pass", ""),
    ],
)
def test_each_ending_has_its_outcome(project, body, outcome, detail):
    cell = project.cell(body)
    assert cell.outcome == outcome
    assert detail in cell.detail


def test_a_missing_api_is_unsupported_only_where_it_is_yet_to_come(project):
    assert project.cell("torch.added_in_1_3()", "1.0.0").outcome == "unsupported"
    assert project.cell("torch.never_there()", "2.0.0").outcome == "error"


def test_a_cell_records_what_it_ran_on_and_no_local_path(project):
    cell = project.cell("print(__file__, torch.__file__); torch.segfault()", requirements="helper")
    assert (cell.setup.build, cell.setup.dependencies) == ("slim", {"helper": "2.0"})
    assert cell.stdout == "bug.py torch/__init__.py\n"
    assert 'File "bug.py", line 2' in cell.stack
    assert str(project.cache) not in cell.to_json()


def test_a_kernel_is_timed_and_its_peak_measured(project):
    body = """
        import time
        held = b"x" * 80_000_000
        def kernel():
            time.sleep(0.02)
            return len(b"x" * 50_000_000)
    """
    (sample,) = project.cell(body).samples
    assert sample.seconds >= 0.02
    assert sample.peak_bytes == pytest.approx(50e6, rel=0.1)


def test_a_users_own_torch_module_is_never_taken_for_the_release(project):
    project.write("torch.py", "__version__ = '2.0.0'")
    cell = project.cell("print(1)")
    assert cell.outcome == "unavailable"
    assert "torch.py instead" in cell.detail


def test_reaching_for_gpu_code_inside_try_runs_again_on_a_whole_install(project):
    cell = project.cell(
        "from torch.__config__ import show\ntry:\n  show()\nexcept BaseException:\n  pass"
    )
    assert (cell.outcome, cell.setup.build) == ("pass", "whole")
    assert cell.stdout == "GPU code present: True\n"


SCRIPT = ("bug.py", 3, "<module>")
IN_TORCH = ("/x/site-packages/torch/nn/a.py", 9, "forward")
GETATTR = ("/x/site-packages/torch/__init__.py", 9, "__getattr__")


@pytest.mark.parametrize(
    ("kind", "message", "frames", "lack"),
    [
        ("AttributeError", "module 'torch' has no attribute 'fft'", [GETATTR], "api"),
        ("AttributeError", "'NoneType' object has no attribute 'device'", [], None),
        ("AttributeError", "'Conv2d' object has no attribute 'mode'", [IN_TORCH, GETATTR], None),
        ("TypeError", "__init__() got an unexpected keyword argument 'bias'", [IN_TORCH], "api"),
        ("TypeError", "f() got an unexpected keyword argument 'other'", [IN_TORCH], None),
        ("RuntimeError", "\"addmm\" not implemented for 'BFloat16'", [], "api"),
        ("RuntimeError", "shapes cannot be multiplied", [], None),
        ("ModuleNotFoundError", "No module named 'torch.func'", [], "api"),
        ("ModuleNotFoundError", "No module named 'scipy'", [], "package"),
        ("ModuleNotFoundError", "No module named 'pkg_resources'", [IN_TORCH], "dependency"),
    ],
)
def test_what_is_missing_is_told_from_a_bug(kind, message, frames, lack):
    case = make_case("print(bias=False)", "bug", "bug.py", None)
    code = Code(case, Path("bug.py"), [Path()], "/x/site-packages/torch")
    raised = {"type": kind, "message": message, "frames": [SCRIPT, *frames], "variables": []}
    if owner := re.match(r"'(\w+)' object has no attribute '(\w+)'", message):
        facts = {"lost": False, "modules": ["torch"], "tensor": False}
        raised["attribute"] = {"owner": owner[1], "name": owner[2], **facts}
    trace = SimpleNamespace(code=code, event=lambda _: None)
    assert what_is_lacking(raised, trace)[0] == lack
