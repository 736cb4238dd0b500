"""What a report says happened. These steer a search; none of them is a measurement."""

from dataclasses import dataclass
from typing import Literal

from torchwhen.model.release import Python

Symptom = Literal["wrong-value", "slow-down", "memory-growth"]


@dataclass(frozen=True)
class QuotedError:
    """The failure that a report is about."""

    kind: Literal["exception", "crash", "hang"]
    # An exception's type without its module ("UnpicklingError"), or a crash's signal ("SIGSEGV").
    # It is empty where the report does not say.
    type: str = ""
    message: str = ""  # the first line, which the reporter may have cut short
    # The other exceptions of the same traceback, as (type, message): those that this one wrapped
    # or was raised from. Another release may raise one of them bare.
    causes: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type or self.kind, self.message)))


@dataclass(frozen=True)
class Claims:
    """Only what the text says clearly. A plain script claims nothing."""

    error: QuotedError | None = None
    # Releases as "2.1.0", the most trusted first. "2.1" stands for 2.1.0, and a nightly or a source
    # build for the release that it led to, so one of these may not exist.
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    unsure: tuple[str, ...] = ()  # named, without saying clearly how they behave
    python: Python | None = None
    wrong_output: str = ""  # what the report shows the script printing
    expected_output: str = ""  # what it says should be printed, or was before
    symptom: Symptom | None = None  # of a report that quotes no error

    @property
    def releases(self) -> tuple[str, ...]:
        """All that it names, in the order in which to try them."""
        return (*self.bad[:1], *self.good[:1], *self.bad[1:], *self.good[1:], *self.unsure)

    def __str__(self) -> str:
        sides = {"works on": self.good, "goes wrong on": self.bad}
        said = [f"{claim} {' and '.join(on)}" for claim, on in sides.items() if on]
        return "; ".join([*said, str(self.error)[:160].rstrip(".")] if self.error else said)
