"""Code written for CUDA is moved to the CPU."""

from dataclasses import replace

import pytest

from torchwhen.cases.making import make_case, on_cpu
from torchwhen.model.case import Case

OPENING = "import torch\nimport torch.distributed as dist\nx = net = rank = torch.ones(1)\n"


def case_of(code: str) -> Case:
    return make_case(OPENING + code + "\n", "bug", "bug.py", None)


@pytest.mark.parametrize(
    ("code", "moved"),
    [
        ("where = 'cuda'\nx.to(where)", 'where = "cpu"\nx.to(where)'),
        ("é = (x + 1).cuda(0).sum().cuda()", "é = (x + 1).cpu().sum().cpu()"),
        ("y = (x  # a.b\n  .cuda(\n  0)\n)", "y = (x  # a.b\n  .cpu(\n)\n)"),
        ("x.to(f'cuda:{rank}')", 'x.to("cpu")'),
        ("x.to('cuda:%d' % rank, 'cuda:{}'.format(\n1))", 'x.to("cpu", ("cpu"\n))'),
        ("d = torch.device('cuda', rank)", 'd = torch.device("cpu")'),
        ("print(f\"{x.to('cuda')}\")", "print(f\"{x.to('cpu')}\")"),
        ("torch.cuda.FloatTensor(2)", "torch.FloatTensor(2)"),
        ("x.type('torch.cuda.HalfTensor')", 'x.type("torch.HalfTensor")'),
        ("torch.cuda.synchronize()", "None"),
        ("with torch.autocast('cuda'): pass", 'with torch.autocast("cpu"): pass'),
        ("net.load(device_map={'': 0})", "net.load(device_map=None)"),
        (
            "dist.init_process_group('nccl')\nnet.wrap(x.to(rank), device_ids=[rank])",
            'dist.init_process_group("gloo")\nnet.wrap(x.to("cpu"), device_ids=None)',
        ),
        ("assert torch.cuda.is_available()", "assert True"),
        ("if not torch.cuda.is_available(): exit()", "if False: exit()"),
        ("if torch.cuda.is_available(): x.cuda()", "if True: x.cpu()"),
        (
            "from torch.cuda.amp import (\n  autocast)\nx.cuda()",
            "from torch.cpu.amp import autocast\n\nx.cpu()",
        ),
    ],
)
def test_cuda_code_is_moved_line_for_line(code: str, moved: str) -> None:
    case = on_cpu(case_of(code))
    assert case.source == OPENING + moved + "\n"
    assert (case.moved_to_cpu, case.devices, case.cuda_line) == (True, ("cpu",), None)


@pytest.mark.parametrize(
    "code",
    [
        "x.to('cuda' if torch.cuda.is_available() else 'cpu')",
        "if x.device.type == 'cuda':\n    torch.cuda.synchronize()\nprint('cuda', {'cuda': 1})",
        "torch.cuda.manual_seed_all(0)\nnet.load(device_map='auto', pin_memory=True)",
        "net.add_argument('--device', choices=['cpu', 'cuda'])",
        "with torch._subclasses.FakeTensorMode():\n    x.cuda()",
    ],
)
def test_code_that_runs_without_a_gpu_is_left_alone(code: str) -> None:
    case = case_of(code)
    assert on_cpu(case) == case


def test_what_only_a_gpu_can_do_is_not_moved() -> None:
    case = on_cpu(case_of("def f():\n    x.cuda()\n    torch.cuda.CUDAGraph()"))
    assert (case.moved_to_cpu, case.cuda_line) == (False, 6)


def test_the_arguments_choose_the_device() -> None:
    case = case_of("net.add_argument('--device', default='cuda')")
    assert not on_cpu(replace(case, arguments=("--device", "cpu"))).moved_to_cpu
    assert on_cpu(replace(case, arguments=("--device=cuda:1",))).arguments == ("--device=cpu",)


def test_events_and_streams_work_without_a_gpu() -> None:
    code = """
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    start.record()
    __import__("time").sleep(0.01)
    end.record()
taken = start.elapsed_time(end)"""
    names: dict[str, float] = {}
    exec(on_cpu(case_of(code)).source.removeprefix(OPENING), names)
    assert names["taken"] >= 10
