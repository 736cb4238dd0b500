"""A script that makes the call that is to blame, and nothing else."""

import builtins
import math
import re
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from torchwhen.analysis.cause import tensors
from torchwhen.analysis.cause.culprit import Culprit
from torchwhen.analysis.cause.forking import Forks
from torchwhen.analysis.cause.sides import OutOfTime

_MOST_COMPARED = 200_000
_TELLING = f"""
flat = result.detach().reshape(-1)[:{_MOST_COMPARED}].double().tolist()
told = [list(result.shape), str(result.dtype), flat]
"""
_TIMING = """

if __name__ == "__main__":
    print("{:.3g} seconds a call".format(min(timeit.repeat(kernel, number=1, repeat=10))))
"""


def failing(culprit: Culprit, forks: Forks) -> str | None:
    """One that raises, crashes or hangs on the bad side alone."""

    def as_it_is(head: str, body: str) -> str | None:
        return head + body if forks.fails_alike(head + body) else None

    def caught(head: str, body: str) -> str | None:
        """A release that has been fixed often raises where the bad one crashed."""
        ending = forks.run(forks.sides.good, head + body)["ending"]
        if not hasattr(builtins, ending):
            return None
        return as_it_is(head, f"try:\n{textwrap.indent(body, '    ')}except {ending}:\n    pass\n")

    def finished(head: str, body: str) -> str | None:
        if forks.run(forks.sides.bad, head + body)["ending"] == "crash":
            return as_it_is(head, body) or caught(head, body)
        return as_it_is(head, body)

    return _smallest(culprit, finished)


def asserting(culprit: Culprit, forks: Forks) -> str | None:
    """One that asserts the good side's result."""
    found = culprit.note["found"]
    position = found.get("position", 0)

    def with_its_check(head: str, body: str) -> str | None:
        script = head + body
        if culprit.cause.phase == "backward":
            script += f"result = {_names(position + 1)[-1]}.grad\n"
        elif position or not forks.run(forks.sides.good, script + _TELLING).get("told"):
            script += f"result = result[{position}]\n"
        good, bad = (
            forks.run(side, script + _TELLING).get("told")
            for side in (forks.sides.good, forks.sides.bad)
        )
        check = good and bad and _check(good, bad, is_real=found["real"])
        return f"{script}assert {check}\n" if check else None

    return _smallest(culprit, with_its_check)


def measured(culprit: Culprit) -> str | None:
    """One whose kernel() makes the call, at its full size."""
    if not (parts := _parts(culprit, {}, made_up=True)):
        return None
    head, body = parts
    body = textwrap.indent(body, "    ")
    return f"import timeit\n{head}\n\ndef kernel():\n{body}    return result\n{_TIMING}"


def _smallest(culprit: Culprit, finished: Callable[[str, str], str | None]) -> str | None:
    """With made-up values if they will do, and then with each length as short as will do."""

    def attempt(sizes: Mapping[int, int], *, made_up: bool) -> str | None:
        parts = _parts(culprit, sizes, made_up=made_up)
        return finished(*parts) if parts else None

    for made_up in (True, False):
        sizes: dict[int, int] = {}
        if not (best := attempt(sizes, made_up=made_up)):
            continue
        assert culprit.invocation
        lengths = {length for each in culprit.invocation["tensors"] for length in each["shape"]}
        with suppress(OutOfTime):
            for length in sorted((n for n in lengths if n > 4), reverse=True):
                for shorter in sorted(
                    n for n in {2, 8, length // 8, length // 2} if 1 < n < length
                ):
                    if script := attempt(sizes | {length: shorter}, made_up=made_up):
                        best, sizes = script, sizes | {length: shorter}
                        break
        return best
    return None


def _parts(culprit: Culprit, sizes: Mapping[int, int], *, made_up: bool) -> tuple[str, str] | None:
    """What sets the call up, and what makes it."""
    if not (call := culprit.invocation):
        return None
    names = _names(len(call["tensors"]))
    sources = [tensors.source(each, sizes, made_up=made_up) for each in call["tensors"]]
    if None in sources:
        return None
    given = [*call["args"], *(f"{name}={text}" for name, text in call["kwargs"].items())]
    arguments = [text.format(*names) for text in given]
    made = f"{call['call']}({', '.join(arguments)})"
    if call["call"].startswith("torch.Tensor.") and call["args"]:
        made = f"{arguments[0]}.{call['call'].rpartition('.')[2]}({', '.join(arguments[1:])})"
    body = f"result = {made}\n"
    if culprit.cause.phase == "backward":
        body += "result.backward(torch.rand_like(result))\n"
    if call["contexts"]:
        body = f"with {', '.join(call['contexts'])}:\n{textwrap.indent(body, '    ')}"
    lines = [*call["settings"], *(f"{n} = {text}" for n, text in zip(names, sources, strict=True))]
    used = "\n".join([*lines, body])
    modules = [name for name in ("base64", "zlib", "numpy") if f"{name}." in used]
    if re.search(r"rand|uniform_", used):
        lines.insert(0, "torch.manual_seed(0)")
    head = [*(f"import {name}" for name in (*modules, "torch")), "", *lines]
    return "\n".join(head) + "\n", body


def _names(count: int) -> list[str]:
    return [chr(ord("a") + n) if count <= 26 else f"t{n}" for n in range(count)]


def _check(good: list[Any], bad: list[Any], *, is_real: bool) -> str | None:
    """Each side is a shape, a type and the values."""
    if good[0] != bad[0]:
        return f"list(result.shape) == {good[0]}"
    if good[1] != bad[1]:
        return f"result.dtype == {good[1]}"

    def gap(at: int) -> float:
        a, b = good[2][at], bad[2][at]
        if a == b or (math.isnan(a) and math.isnan(b)):
            return 0.0
        return abs(a - b) if math.isfinite(a - b) else math.inf

    at = max(range(len(good[2])), key=gap, default=None)
    scale = max((abs(each) for each in good[2] if math.isfinite(each)), default=0.0)
    if at is None or gap(at) <= (1e-4 * scale if is_real else 0):
        return None
    value, expected = f"result.reshape(-1)[{at}].item()", good[2][at]
    if not math.isfinite(expected):
        return f'str({value}) == "{expected}"'
    allowed = min(gap(at) / 4, max(abs(expected), 1.0))
    digits = 7 if allowed > abs(expected) * 1e-5 else 17
    return f"abs({value} - {expected:.{digits}g}) < {allowed:.1g}"
