"""`explain` on real wheels, and its parts that need none."""

import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchwhen
from torchwhen.analysis.cause import remaining_call
from torchwhen.analysis.cause.reducing import reduce
from torchwhen.analysis.cause.tensors import dense_strides

GREY = """
    import torch.nn.functional as F
    torch.manual_seed(0)
    image = torch.randn(1, 1, 60, 60).clamp(-3, 3)
    taps = torch.randn(8, 1, 3, 3).to(memory_format=torch.channels_last)
    edges = F.conv2d(image, taps)
    print("private", edges.tanh().mean(1)[0, 1].sum().item())
"""


@pytest.mark.real_torch
def test_changed_numbers_lead_to_their_call_and_a_script_of_that_call_alone(real_project):
    ends = "--good=1.13.0", "--bad=1.12.1"
    done = real_project.command("explain", real_project.script(GREY), *ends, "--json", "--out=out")
    (change,) = json.loads(done.stdout)["changes"]
    cause = change["cause"]
    assert (cause["call"], cause["line"], cause["phase"]) == (
        "torch.nn.functional.conv2d",
        6,
        "forward",
    )
    assert "Give it contiguous inputs" in [each["about"] for each in cause["workarounds"]]
    assert cause["reproducer"] in (real_project.folder / "out/issue.md").read_text()
    assert "tanh" not in cause["reproducer"]
    cells = torchwhen.matrix("out/reproducer.py", releases="1.12.1,1.13.0", bisect=False).cells
    assert [cell.outcome for cell in cells] == ["wrong", "pass"]


@pytest.mark.real_torch
def test_a_function_that_changed_is_confirmed_by_putting_the_old_one_back(real_project):
    verdict = torchwhen.explain("error_cyclic_lr_pickle", good="1.12.1", bad="1.13.0")
    cause = verdict.changes[0].cause
    assert (cause.functions[0].name, cause.functions[0].confirmed) == ("CyclicLR.__init__", True)
    assert "weakref" in cause.functions[0].diff
    assert "pickle.dumps" in cause.reproducer


def test_what_time_did_not_allow_is_said(project):
    script = project.script("assert torch.V < (1, 4)")
    verdict = torchwhen.explain(script, good="1.3", bad="1.4", budget=0.001)
    cause = verdict.changes[0].cause
    assert (cause.call, cause.reproducer) == (None, None)
    assert "Time ran out for the call" in cause.notes[0]
    assert f"torchwhen explain {script}" in str(torchwhen.bisect(script, good="1.3", bad="1.4"))


def test_a_users_file_in_the_out_folder_is_left_alone(project):
    project.write("reproducer.py", "mine")
    done = project.command("explain", project.script("pass"), "--out=.")
    assert (done.returncode, (project.folder / "reproducer.py").read_text()) == (2, "mine")


def test_reducing_keeps_only_what_the_failure_needs():
    source = """
import math
def scale(x):
    return x * 2
def main():
    noise = scale(3)
    settings = {"a": scale(1), "zero": 0}
    for step in range(3):
        print(math.sqrt(noise))
        if step == 0:
            1 / settings["zero"]
main()
"""

    def divides_by_zero(text):
        try:
            exec(text, {})
        except Exception as error:
            return isinstance(error, ZeroDivisionError)
        return False

    reduced = reduce(source, divides_by_zero)
    assert ast.unparse(reduced) == "settings = {'zero': 0}\n1 / settings['zero']"
    assert [statement.lineno for statement in reduced.body] == [7, 11]


@given(st.lists(st.integers(1, 5), max_size=4), st.randoms())
def test_a_layout_survives_being_written_down(shape, chance):
    order = chance.sample(range(len(shape)), len(shape))
    strides = dense_strides(shape, [order.index(at) + 1 for at in range(len(shape))])
    again = dense_strides(shape, strides)
    assert [a for a, n in zip(again, shape, strict=True) if n > 1] == [
        s for s, n in zip(strides, shape, strict=True) if n > 1
    ]


def test_an_issue_that_was_edited_is_not_overwritten(project):
    script = project.script("assert torch.V < (1, 4)")
    arguments = "explain", script, "--good=1.3", "--bad=1.4", "--budget=0.001", "--out=out"
    assert [project.command(*arguments).returncode for _ in range(2)] == [0, 0]
    with (project.folder / "out/issue.md").open("a") as issue:
        issue.write("Thanks!")
    assert project.command(*arguments).returncode == 2


@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("x = torch.zeros(4)\nfor n in range(9):\n    x[n % 4] = 1", "torch.Tensor.__setitem__"),
        ("torch.ones(2).t().unique()", "torch.Tensor.unique"),
        ("i = torch.argsort(torch.rand(4))\ntorch.rand(4)[i]", None),
    ],
)
def test_a_remaining_call_is_named_only_if_nothing_else_works_on_tensors(code, call):
    cause = remaining_call.find(ast.parse(f"import torch\n{code}"), ())
    assert (cause and cause.call) == call
