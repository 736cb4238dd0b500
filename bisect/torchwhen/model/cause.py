"""What `explain` found within a change. What it did not find is None or empty."""

from typing import Literal

from torchwhen.model.record import Record

Phase = Literal["forward", "backward"]
Stage = Literal["dynamo", "aot-autograd", "inductor"]
# Another result from the same inputs; rounding, which then accumulates; other random numbers; an
# exception, a crash or a hang; more time or memory.
Difference = Literal["result", "rounding", "random", "failure", "cost"]


class Layout(Record):
    """A tensor, without its values."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: str = "cpu"
    requires_grad: bool = False


class Share(Record):
    """A call's part in a step of time or memory. The amounts are seconds or bytes."""

    call: str
    line: int | None
    phase: Phase
    share: float
    good: float
    bad: float
    operators_gone: tuple[str, ...] = ()  # those beneath it that only the good side runs
    operators_new: tuple[str, ...] = ()


class Function(Record):
    """A Python function of torch's that ran, and that differs between the two sides."""

    name: str
    confirmed: bool = False  # putting the good side's function back cured the bad side
    file: str = ""
    diff: str = ""


class Workaround(Record):
    """With this code after `import torch`, both sides ran and the change was gone."""

    code: str
    about: str = ""


class Cause(Record):
    call: str | None = None  # such as torch.nn.functional.conv2d
    line: int | None = None  # the user's; for `backward`, that of the forward call
    phase: Phase | None = None
    file: str = ""  # empty for the script itself
    difference: Difference | None = None
    module: str = ""  # its name in the model, such as encoder.layers.0
    inputs: tuple[Layout, ...] = ()
    error: float | None = None  # the largest difference, relative to the largest value
    shares: tuple[Share, ...] = ()  # largest first
    stage: Stage | None = None  # of torch.compile: the first that shows the change
    history: str = ""  # the address of upstream's commits that name the operator
    functions: tuple[Function, ...] = ()  # likeliest first
    workarounds: tuple[Workaround, ...] = ()
    reproducer: str | None = None
    notes: tuple[str, ...] = ()  # what was not found, and why
