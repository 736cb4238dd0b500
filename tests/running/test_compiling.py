"""Scripts that compile, on slim builds, with a real C++ compiler."""

import random

import pytest

from fake_index import CUDA, TORCH, wheel

# Like inductor, it finds the headers beside torch, and goes on another way if the compiler fails.
COMPILES = """
import os, subprocess


def answer():
    with open("kernel.cpp", "w") as source:
        source.write("#include <ATen/answer.h>\\nint main() { return ANSWER; }")
    command = [os.environ.get("CXX", "g++"), "kernel.cpp", "-I" + __path__[0] + "/include"]
    if subprocess.run(command, capture_output=True).returncode:
        return "another way"
    return subprocess.run("./a.out").returncode


def compile():
    return answer()
"""


@pytest.fixture
def project(cold_project):
    files = {
        "torch/__init__.py": TORCH.format(version="2.1.0") + COMPILES,
        "torch/cuda.py": CUDA,
        "torch/include/ATen/answer.h": "#define ANSWER 42",
        "torch/include/large.h": random.Random(0).randbytes(2_000_000),
        "torch/lib/libtorch_cpu.so": random.Random(1).randbytes(3_000_000),
        "torch/lib/libtorch_cuda.so": b"GPU",
    }
    cold_project.index.add("torch", "2.1.0", wheel("torch", "2.1.0", files))
    return cold_project


def cell(project, script, **options):
    return project.cell(script, "2.1.0", **options)


@pytest.mark.parametrize("call", ["torch.compile()", "torch.answer()"])
def test_a_run_that_compiles_gets_the_headers_whether_or_not_its_text_shows_it(project, call):
    found = cell(project, f"print({call})")
    assert (found.stdout, found.setup.build) == ("42\n", "slim")


def test_the_headers_are_fetched_only_when_needed_and_nothing_is_fetched_twice(project):
    cell(project, "print(1)")
    assert not list(project.cache.glob("layers/*/site-packages/torch/include"))
    project.index.sent_bytes = 0
    cell(project, "print(torch.compile())")
    assert 2_000_000 < project.index.sent_bytes < 2_500_000


def test_offline_a_run_that_lacks_the_headers_gives_no_result(project):
    cell(project, "print(1)")
    assert cell(project, "torch.compile", offline=True).outcome == "pass"
    assert "--offline" in cell(project, "print(torch.compile())", offline=True).detail


def test_damage_to_a_build_does_not_pass_into_the_layer_with_its_headers(project):
    cell(project, "print(1)")
    next(project.cache.glob("layers/torch-*/site-packages/torch/cuda.py")).write_text("1 / 0")
    found = cell(project, "print(torch.compile())")
    assert (found.stdout, found.setup.build) == ("42\n", "slim")
