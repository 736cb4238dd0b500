"""An attempt loses the paths of this run and the values of passed variables, before it is kept."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torchwhen.common.secrets import Mask, secrets_among
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job

Rewrite = Callable[[str], str]

_TEXTS = ("detail", "message", "lacking", "stack", "stdout", "stderr")


def mask_for(job: Job, shorten: Rewrite) -> Mask:
    """A value that is a path may have been shortened before the mask sees it."""
    values = secrets_among(job.variables).values()
    return Mask([*values, *map(shorten, values)])


def rewritten(attempt: Attempt, rewrite: Rewrite) -> Attempt:
    changed: dict[str, Any] = {n: rewrite(text) for n in _TEXTS if (text := getattr(attempt, n))}
    tests = {name: rewritten(test, rewrite) for name, test in attempt.tests.items()}
    return replace(attempt, **changed, tests=tests)
