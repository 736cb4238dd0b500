"""However a script is wrapped it comes back the same, and no text upsets the reader."""

import ast
import contextlib
import json
import textwrap
from collections.abc import Callable

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from torchwhen.cases.pasted import make_script
from torchwhen.common.errors import BadInput

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)

STATEMENTS = [
    "y = x * 2  # it's doubled",
    "print('a ``` b', x)",
    "x[0] += 1",
    "z = torch.cat([\n    x,\n    x,\n])",
    "for i in range(2):\n    x = x + i",
    "if x.sum():\n    print(1)\nelse:\n    print(2)",
    "@torch.no_grad()\ndef f(a):\n    '''Some words here.'''\n    return a",
    "try:\n    x.item()\nexcept RuntimeError as e:\n    print(e)",
    "assert x is not None, 'It should be there'",
]
scripts = st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=5).map(
    lambda more: ["import torch", "x = torch.ones(2)", *more]
)


def plain(statements: list[str]) -> str:
    return "\n".join(statements) + "\n"


def typed(statements: list[str], first: str, more: str) -> str:
    return plain([first + s.replace("\n", "\n" + more) + "\n1.5" for s in statements])


WRAPPERS: list[Callable[[list[str]], str]] = [
    plain,
    lambda s: plain(s[1:]),
    lambda s: textwrap.indent(plain(s), "  "),
    lambda s: f"## Bug\n\nIt's wrong.\n\n```py\n{plain(s)}```\n\n```\nAborted\n```\n",
    lambda s: "".join(f"Next:\n```\n{part}```\n" for part in (plain(s[:1]), plain(s[1:]))),
    lambda s: f"Here is the code:\n\n{textwrap.indent(plain(s), '    ')}\nAny ideas?\n",
    lambda s: f"To Reproduce\n{plain(s)}Expected behavior\nNo crash.\n",
    lambda s: typed(s, ">>> ", "... "),
    lambda s: typed(s, "In [7]: ", "   ...: "),
    lambda s: json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in s]}),
]


@quick
@given(
    scripts,
    st.sampled_from(WRAPPERS),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_a_wrapped_script_comes_back(
    statements: list[str], wrap: Callable[[list[str]], str], line_end: str, mark: str
) -> None:
    source = make_script(mark + wrap(statements).replace("\n", line_end)).source
    assert ast.dump(ast.parse(source)) == ast.dump(ast.parse(plain(statements)))
    assert make_script(source).edits == ()


@quick
@given(scripts, st.integers(0, 10**6), st.sampled_from(["", "(", ")", "'", " = ", ":", " $"]))
def test_a_typo_is_never_cut_out(statements: list[str], where: int, typo: str) -> None:
    text = plain(statements)
    at = where % len(text)
    text = text[:at] + typo + text[at + (not typo) :]
    with contextlib.suppress(SyntaxError):
        assume(not ast.parse(text))
    with pytest.raises(BadInput, match="syntax error at line"):
        make_script(text)


FRAGMENTS = [
    *STATEMENTS,
    *["\n", "\n", "\n", "    ", "\t", "```", ">>> ", "... ", "In [1]: ", "> ", "%timeit ", "%%"],
    *["!", "(", '"""', "'", "\\", "Some words.", "python -c '", "<pre>", "\0", "\x0c", "\u201c"],
]


@quick
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
@example("x[0] += 1\\\n")
@example("```\nx = torch.ones(2)\\\n\n```\n")
def test_any_text_gives_valid_python_or_a_message(text: str) -> None:
    with contextlib.suppress(BadInput):
        ast.parse(make_script(text).source)
