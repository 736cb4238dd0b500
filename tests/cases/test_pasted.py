"""Pasted text becomes the script that its author meant, or is refused with a reason."""

import json
import subprocess
import sys
import textwrap
from collections.abc import Callable

import pytest

from torchwhen.cases.metadata import read_metadata
from torchwhen.cases.pasted import make_script
from torchwhen.common.errors import BadInput

CODE = "import torch\nx = torch.ones(3)\nprint(x.sum())\n"
OTHER = "import torch\nx = torch.zeros(5)\nprint(x.max())\n"
TRACEBACK = """\
Traceback (most recent call last):
  File "a.py", line 3, in <module>
    print(x.sum())
RuntimeError: no luck
"""


def fence(code: str, language: str = "") -> str:
    return f"```{language}\n{code}```\n"


def code_of(text: str) -> list[str]:
    rows = make_script(text).source.splitlines()
    return [row for row in rows if row.strip() and not row.startswith("#")]


def printed(text: str) -> str:
    command = [sys.executable, "-I", "-c", make_script(text).source]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def notebook(*cells: str) -> str:
    listed = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    prose = {"cell_type": "markdown", "source": fence("never()\n")}
    return json.dumps({"cells": [prose, *listed], "nbformat": 4}, indent=1)


@pytest.mark.parametrize(
    "text",
    [
        CODE,
        CODE.rstrip(),
        "pass\n",
        "1 / 0\n",
        "# /// script\n# dependencies = ['numpy']\n# ///\n" + CODE,
        f'"""Use:\n\n{fence(OTHER)}\n>>> f()\n1\n"""\n' + CODE,
        "print('\u201cquoted\u201d\xa0')\n",
        "from math import *\nprint(sqrt(F))\n",
        "try:\n    np\nexcept NameError:\n    print('none')\n",
        "exec('y = 1')\nprint(y)\n",
        "def f():\n    global y\n    y = 1\nf()\nprint(y)\n",
        "for i in range(2):\n    if i:\n        print(last)\n    last = i\n",
        "def unused():\n    return model\n",
        "from __future__ import annotations\ndef f(x: Tensor) -> Optional[int]: ...\n",
        "from torch import tensor\ntensor([1])\n",
        "F = 3\nprint(F, __file__)\n",
        "x = (7\n%len('ab'))\n",
    ],
)
def test_a_complete_script_is_untouched(text: str) -> None:
    script = make_script(text)
    assert (script.source, script.edits) == (text, ())


def test_a_plain_script_needs_no_parser_or_checker() -> None:
    probe = (
        "import sys; from torchwhen.cases.pasted import make_script;"
        f"make_script({CODE!r}); print({{'markdown_it', 'pyflakes'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


@pytest.mark.parametrize(
    "text",
    [
        f"It's broken:\n\n{fence(CODE, 'python')}\nOutput:\n{fence(TRACEBACK)}",
        fence(CODE + TRACEBACK, "python"),
        fence(CODE + "tensor(3.)\n"),
        fence(CODE + "Segmentation fault (core dumped)\n", "bash"),
        fence(CODE) + fence("tensor([[1., 2.],\n        [3., 4.]], grad_fn=<AddBackward0>)\n"),
        fence(CODE) + fence("torch.Size([3])\ntorch.float32\n", "python"),
        fence(CODE) + fence("x = tensor([1., 1.])\n"),
        fence(CODE) + fence("Linear(in_features=2, out_features=2, bias=True)\n"),
        fence(CODE) + fence("PyTorch version: 2.1.0\nOS: Linux\n[pip3] numpy==1.26.0\n"),
        fence("pip install torch\npython a.py\n", "sh") + fence(CODE),
        fence(CODE) + fence("auto x = at::ones({3});\nrun(x);\n"),
        fence(CODE) + fence("run(x);\n", "cpp"),
        fence(CODE) + "The cause:\n" + fence("if self.training:\n    return self.f(x)\n", "py"),
        fence(CODE) + fence('python -c "import torch; print(torch.__version__)"\n'),
        f"<details><summary>Code</summary>\n{fence(CODE)}</details>\n",
        f"<!--\n{fence(OTHER)}-->\n{fence(CODE)}",
        f"<pre>{CODE}</pre>\n",
        textwrap.indent("They wrote:\n" + fence(CODE), "> "),
        "1. Run this:\n" + textwrap.indent(fence(CODE), "   "),
        f"~~~py\n{CODE}~~~\n",
        f"```python\n{CODE}",
        f"See:\n``` {CODE.rstrip()}```\nThat's all.\n",
        "Try this:\n\n" + textwrap.indent(CODE, "    ") + "\nIt fails (badly.\n",
        f"Describe the bug\nThe sum is off.\n\n{CODE}Versions\nPyTorch version: 2.1.0\ncc @a @b\n",
        f"this is what i ran today\n{CODE}\nif you run it the process dies\n",
        f"{CODE}\n{fence(TRACEBACK)}",
        CODE + TRACEBACK,
        CODE + "Killed\n",
        f"$ cat a.py\n{CODE}$ python a.py\n{TRACEBACK}",
        f"python - <<EOF\n{CODE}EOF\n",
        f"$ python3 -c '\n{CODE}'\nSegmentation fault\n",
        textwrap.indent(CODE, "\t"),
        "\ufeff" + CODE.replace("\n", "\r\n") + "\x1a",
        CODE.replace(" ", "\xa0").replace("ones", "on\u200bes"),
        "!pip install torch\n%matplotlib inline\n" + CODE,
        notebook("!pip install torch", "%%bash\nls -l", CODE),
        fence("import torch\n")
        + "then\n"
        + fence("x = torch.ones(3)\n")
        + fence("print(x.sum())\n"),
        "The last line,\n" + fence("print(x.sum())\n") + "fails in\n" + fence(CODE),
        fence(CODE) + "Again:\n" + fence(CODE),
        "This works:\n" + fence(OTHER) + "This does not work:\n" + fence(CODE),
        "I noticed it in\n" + fence(OTHER) + "## To Reproduce\n" + fence(CODE),
        fence(CODE) + "## Expected behavior\n" + fence(OTHER),
        fence(CODE) + "With numpy:\n" + fence("import numpy as np\nprint(np.ones(3).sum())\n"),
        "Write it so:\n" + fence(OTHER) + "I get:\n" + fence(CODE + TRACEBACK),
        fence("\n" + textwrap.indent(CODE, ">>> ") + "tensor(3.)\n>>> exit()\n"),
        textwrap.indent(CODE, "    >>> ") + textwrap.indent(TRACEBACK, "  "),
        "".join(f"`{row}`\n" for row in CODE.splitlines()),
    ],
)
def test_the_code_is_found(text: str) -> None:
    assert code_of(text) == CODE.splitlines()
    assert make_script(text).edits


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (">>> x = 'a'\n>>> x\n'a'\n>>> x, 1  # both\n('a', 1)\n", "'a'\n('a', 1)\n"),
        (">>> [].sort()\n>>> 2\xa0+ 1\n3\n>>> _ + 1\n4\n", "3\n4\n"),
        (">>> for i in (1, 2):\n...     print(i)\n...\n1\n2\n", "1\n2\n"),
        (">>> for i in (1, 2):\n>>>     j = i\n>>>     print(j)\n", "1\n2\n"),
        (">>> x = [1,\n         2]\n>>> x\n[1,\n ...,\n 2]\n", "[1, 2]\n"),
        (">>> def f():\n        return 1\n>>> f()\n1\n", "1\n"),
        (">>> prnt(1)\nNameError: name 'prnt' is not defined\n>>> print(1)\n1\n", "1\n"),
        (">>> object()\n<object object at 0x7f00>\n", ""),
        ("x = 4\n>>> x\n4\n", "4\n"),
        ("In [1]: def f():\n   ...:     return 'é'\n   ...:\n\nIn [2]: 'é' == f()\n", "True\n"),
        ("In [1]: x = 2\n        x + 1\nOut[1]: 3\n\nIn [2]: x;\n", "3\n"),
        ("In [1]:\nx = 2\nx + 1\nOut[1]:\n3\n", "3\n"),
        ("%env MODE=fast\nprint(os.environ['MODE'])\n", "fast\n"),
        ('MODE=fast python -c "import os; print(os.environ[\\"MODE\\"])"\n', "fast\n"),
        ("%time y = 2 + 2\nprint(y)\n", "4\n"),
        ("for n in (1, 2):\n    %timeit -n 5 print(n)\n", "1\n2\n"),
        (notebook("x = 1\nx", "%%capture\ny = x + 1", "y"), "1\n2\n"),
        ("print(\u201cit\u2019s #1\u201d, \u2018b\u2019, '\u201c')\n", "it\u2019s #1 b \u201c\n"),
        ("if True:\n\tx = 1\n    print(x)\n", "1\n"),
        ("  s = '''a\n  b'''\n  print(s)\n", "a\nb\n"),
    ],
)
def test_the_script_prints_what_its_author_saw(text: str, output: str) -> None:
    assert printed(text) == output


def test_code_that_resembles_output_is_kept() -> None:
    more = ["assert torch.Size([3]) == x.shape", "x@x.t() + x", "cat = 1", "cat += 1"]
    assert code_of("Run it:\n" + CODE + "\n".join(more))[3:] == more


def test_the_failing_line_of_a_report_stays() -> None:
    report = "It fails:\n" + fence("import torch\ntorch.Size([4]).index(1)\nValueError: no\n")
    assert code_of(report)[-1] == "torch.Size([4]).index(1)"


@pytest.mark.parametrize("wrap", [fence, "Run it:\n{}".format, lambda s: fence("Run it:\n" + s)])
@pytest.mark.parametrize(
    "code",
    [
        "torch.Size([2]) + (x,)",
        "torch.Size([2.5])",
        "torch.Size(x)",
        "torch.Size([1,\n    2]).numel()",
        "torch.return_types.max((x, x)).values",
        "tensor([1.]) // 0",
        "tensor([1.])[5]",
        "tensor(x)",
        "x[0:2: 1] = 0",
        "cat = x\ncat @ x",
        "cd = 4\ncd //= 2",
        "Killed = x.max()",
        "Scale: float = 2.0",
        "Net = torch.nn.ReLU()\nNet (x)",
        "[a, b] = torch.split(\n    x, 2\n)",
        "x + torch.ones(\n    4\n)",
    ],
)
def test_a_statement_is_never_taken_for_output(code: str, wrap: Callable[[str], str]) -> None:
    assert f"\n{code}\n" in make_script(wrap(f"{CODE}{code}\n{TRACEBACK}")).source


@pytest.mark.parametrize(
    "text",
    [
        fence(CODE) + fence("torch.relu(x)\n", "shell"),
        fence(CODE) + fence("And then:\ntorch.relu(x)\n"),
        fence(CODE + TRACEBACK.replace("RuntimeError", "exc.Unsupported") + "torch.relu(x)\n"),
        ">>> torch.__version__\n'2.1.0'\n\nThe script:\n" + CODE + "torch.relu(x)\n",
        "Python 3.9\n" + textwrap.indent(CODE + "torch.relu(x)\n", "    "),
    ],
)
def test_code_after_output_or_under_a_wrong_tag_is_kept(text: str) -> None:
    assert code_of(text) == [*CODE.splitlines(), "torch.relu(x)"]


@pytest.mark.parametrize(
    "reply",
    [
        "NameError: name 'warnings' is not defined",
        "  File \"torch/a.py\", line 3\nNameError: name 'x' is not defined",
        '  File "<eval_with_key>.1", line 4\nSyntaxError: invalid syntax',
        "~/torch/fx/a.py in f()\nIndentationError: unexpected indent",
    ],
)
def test_an_error_from_inside_torch_is_no_typing_slip(reply: str) -> None:
    assert "x.f()" in make_script(f">>> x = torch.ones(1)\n>>> x.f()\n{reply}\n>>> x\n").source


def test_what_ran_before_a_slip_stays() -> None:
    cell = "In [1]: x = 1\n   ...: prnt(x)\nNameError: name 'prnt' is not defined\nIn [2]: x\n"
    assert printed(cell) == "1\n"


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        (fence(CODE + "tensor(3.)\nx += 1\nKilled\n"), "output and prose at line 5; line 7"),
        (fence(CODE) + "I tried this too.\nx.add_(1)\n", "the code at line 7"),
        (
            ">>> 1 +\nSyntaxError: invalid syntax\n>>> 1\n",
            "the transcript's typing slips at line 1",
        ),
    ],
)
def test_the_lines_that_were_left_out_are_named(text: str, edit: str) -> None:
    assert any(made.endswith(edit) for made in make_script(text).edits)


def test_a_transcript_reaches_its_last_failure() -> None:
    text = "In [1]: [][1]\nIndexError: no\n\nIn [2]: {}[1]\nKeyError: 1\n"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        printed(text)
    assert failure.value.stdout == "IndexError\n"
    assert "KeyError" in failure.value.stderr


@pytest.mark.parametrize(
    "text",
    [
        "x = [1]\n%timeit -n 10 -r3 print(x)\n",
        "In [1]: x = [1]\n\nIn [2]: %timeit print(x)\n3 ms ± 1 ms per loop\n",
        notebook("x = []", "%%timeit\nx += [1]\nprint(x)"),
    ],
)
def test_timed_code_becomes_the_kernel(text: str) -> None:
    assert "def kernel():" in make_script(text).source
    assert printed(text) == "[1]\n"


def test_timed_code_stays_in_place_when_its_inputs_change() -> None:
    text = "x = 1\n%timeit print(x)\nx = 2\n%timeit print(x)\n"
    assert "kernel" not in make_script(text).source
    assert printed(text) == "1\n2\n"


def test_the_usual_imports_are_added() -> None:
    script = make_script("y = F.relu(nn.Linear(1, 1)(Variable(torch.tensor(np.ones(1)))))\n")
    assert script.edits == (
        "added import numpy as np",
        "added import torch",
        "added import torch.nn as nn",
        "added import torch.nn.functional as F",
        "added from torch.autograd import Variable",
    )


def test_imports_go_after_what_must_come_first() -> None:
    opening = "from __future__ import division\nimport os\nos.environ['A'] = '1'\n"
    assert make_script(opening + "torch.ones(1)\n").source.startswith(opening + "import torch\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no Python code"),
        ("Thanks\n", "no Python code"),
        ("# Title\n\nIt crashes when I train my model.\n", "no Python code"),
        (fence(TRACEBACK), "no Python code"),
        ("import torch\nx = torch.ones(3\nprint(x)\n", "syntax error at line 2"),
        ("import torch\nfor i in range(3)\n    print(i)\n", "syntax error at line 2"),
        ("improt torch\nx = 1\n", "syntax error at line 1"),
        ("x = 1\n\nsome stray words\n\nprint(x)\n", "syntax error at line 3"),
        ("x = 1\nNow print the value\nprint(x)\n", "syntax error at line 2"),
        ('""What this script is meant to show."""\nx = 1\n', "syntax error at line 1"),
        ("x = 1\n\n)\n\nprint(x)\n", "syntax error at line 3"),
        ("It works:\n" + fence(CODE) + "Swap in\n" + fence("self.f(w)\n"), "is said to work"),
        ("x = 1\n  y = 2\n", "syntax error at line 2"),
        ("def f(a):\n    a += 1\n:    return a\n", "syntax error at line 3"),
        ("for i in (1, 2):\n    x = i\n:    x = x + i\nprint(x)\n", "syntax error at line 3"),
        ("x = 1\nprint x\n", "syntax error at line 2"),
        ("x = 1\nreturn x\n", "syntax error at line 2"),
        ("x = 1\n\0\n", "syntax error at line 2"),
        (f'"""\n{fence(CODE)}>>> 1\n"""\nx = = 1\n', "syntax error at line 9"),
        ("See:\n\n" + fence(CODE + "y = (x\n"), "syntax error at line 7"),
        (fence(CODE) + "then\n" + fence("x.add(1))\n"), "syntax error at line 8"),
        (">>> x = 1\n>>> x +\n", "syntax error at line 2"),
        (notebook("x = 1", "y = 1\nx +"), "syntax error at cell 3, line 2"),
        (notebook("x = 1")[:-9], "JSON is broken"),
        (notebook("!ls"), "no Python code"),
        ("Look:\n" + fence("import torch\ny = model(x)\n"), r"`model` \(line 4\), `x`"),
        ("import torch\nmodel = model.eval()\n", r"`model` \(line 2\)"),
        ("def f():\n    return data\nf()\n", r"`data` \(line 2\)"),
        (fence(CODE) + "then\n" + fence("net(x)\n"), r"`net` \(line 8\)"),
        (
            fence(CODE + "torch.compile\n") + "or\n" + fence(OTHER + "torch.compile\n"),
            r"2 separate examples \(lines 2-5; lines 9-12\)",
        ),
    ],
)
def test_a_refusal_says_what_and_where(text: str, message: str) -> None:
    with pytest.raises(BadInput, match=message):
        make_script(text)


@pytest.mark.parametrize(
    ("words", "release"),
    [
        ("PyTorch version: 2.1.0+cu118\nCUDA used to build PyTorch: 11.8", "2.1.0"),
        ("[pip3] torchvision==0.14.1\n[pip3] torch==1.13.1", "1.13.1"),
        (" - PyTorch Version (e.g., 1.0): 1.7", "1.7.0"),
        ("PyTorch version: 2.3.0.dev20240101", "2.3.0"),
        ("It works in PyTorch 1.12 but not in PyTorch 1.13.", "1.13.0"),
        ("Fine on 1.4.0, and doesn't work on 1.5.0.", "1.5.0"),
        ("I use Python 3.11 and pytorch-lightning 2.0.1.", None),
    ],
)
def test_the_named_release(words: str, release: str | None) -> None:
    assert next(iter(make_script(fence(CODE) + words).claims.bad), None) == release


@pytest.mark.parametrize("mark", [":", "=>", "->", "\u2192", "Out[4]:"])
def test_a_marked_result_is_left_out_and_its_expression_displayed(mark: str) -> None:
    session = f"n = 6\nmax(n, 2)\n{mark} 6\n\nstr(n)\n{mark} '6'\n"
    assert printed(fence(session)) == "6\n'6'\n"


def test_an_expression_above_its_repr_is_displayed() -> None:
    assert code_of(fence("torch.ones(1)\ntensor([1.])\n"))[-1] == "displayhook(torch.ones(1))"


def test_a_line_of_code_that_starts_with_a_colon_is_kept() -> None:
    assert printed(fence("s = 'abc'\ns[1\n: 2]\n: 'b'\n")) == "'b'\n"


def test_nul_padding_is_removed() -> None:
    assert make_script(CODE.replace("\n", "\0\n")).source == CODE


@pytest.mark.parametrize(
    ("plain", "typed"), [(" ", "\xa0"), (" ", "\u202f"), ('"no luck"', "\u201cno luck\u201d")]
)
def test_a_metadata_block_copied_from_a_page_reads_the_same(plain: str, typed: str) -> None:
    block = '# /// script\n# [tool.torchwhen]\n# failure = "no luck"\n# ///\n'
    source = make_script(block.replace(plain, typed) + CODE).source
    assert read_metadata(source, "a.py").tool.torchwhen.failure == "no luck"
