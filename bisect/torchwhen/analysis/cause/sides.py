"""The two sides of a change, and how to run anything on them."""

from collections.abc import Callable
from dataclasses import dataclass

from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release


@dataclass(frozen=True)
class Side:
    release: Release
    attempt: Attempt  # what the bisect saw there


@dataclass(frozen=True)
class Sides:
    """`bad` fails, or is slower or larger. Where output changed, it is the newer one."""

    job: Job
    good: Side
    bad: Side
    threshold: float  # the least relative change in a number that counts
    run: Callable[[Job, Release], Attempt]  # always anew, in a fresh process; safe from threads
    seconds_left: Callable[[], float]  # of the time budget
