"""The call to torch that is to blame for a change, or why none was found."""

from typing import Any, Literal

from pydantic import Field

from torchwhen.model.record import Record

Phase = Literal["forward", "backward"]
Stage = Literal["dynamo", "aot-autograd", "inductor"]
Difference = Literal[
    "result",  # another result from the same inputs
    "rounding",  # results that differ only by rounding, which then accumulates
    "random",  # other random numbers
    "failure",  # it raises, crashes or hangs
    "time",
    "memory",
    "leak",
]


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
    file: str = ""
    phase: Phase = "forward"
    share: float
    good: float
    bad: float
    operators_gone: tuple[str, ...] = ()  # those beneath it that only the good side runs
    operators_new: tuple[str, ...] = ()


class Invocation(Record):
    """What it takes to make a call again; inside/probes/arguments.py says how it is written."""

    call: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: tuple[dict[str, Any], ...]
    settings: tuple[str, ...] = ()  # statements that set torch up as it was
    contexts: tuple[str, ...] = ()  # what the call was made `with`
    backward: bool = False
    times: int = 1  # how often the program made it


class Call(Record):
    call: str  # such as torch.nn.functional.conv2d
    line: int | None  # the user's; for `backward`, that of the forward call
    file: str = ""  # empty for the script itself
    phase: Phase = "forward"
    difference: Difference
    module: str = ""  # its name in the model, such as encoder.layers.0
    module_type: str = ""
    inputs: tuple[Layout, ...] = ()
    error: float | None = None  # the largest difference, relative to the largest value
    shares: tuple[Share, ...] = ()  # for time and memory, largest first
    stage: Stage | None = None  # of torch.compile: the first that shows the change
    # It may hold the user's data, so it is never written out.
    invocation: Invocation | None = Field(default=None, exclude=True, repr=False)


class NotFound(Record):
    reason: Literal[
        "could-not-look",  # a watched run did not behave as a plain one
        "out-of-time",
        "no-call-differs",
        "unconfirmed",  # there were suspects, and none held up
    ]
