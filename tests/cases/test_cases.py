import ast

import pytest

from torchwhen.cases import syntax
from torchwhen.cases.lookup import default_cases, find_case, further_cases
from torchwhen.cases.making import make_case
from torchwhen.common.errors import BadInput


def case_of(text):
    return make_case(text, "bug", "bug.py", None)


def test_shipped_cases_are_plain_scripts_for_python_3_6():
    for case in (*default_cases(), *further_cases()):
        assert (case.edits, case.pythons[0]) == ((), (3, 6)), case.name
        assert case.info.title
        assert not case.kernel or syntax.guard_only_calls_kernel(syntax.parse(case.source))


@pytest.mark.parametrize(
    ("line", "minor"),
    [
        ("print(f'x={x} {x!r} {x == 1}')", 6),
        ("print(f'{x=}')", 8),
        ("print(y := 1)", 8),
        ("def f(a: list[int]): pass", 9),
        ("def f() -> int | None: pass", 10),
        ("match x:\n  case 1: pass", 10),
    ],
)
def test_newer_syntax_asks_for_a_newer_python(line, minor):
    assert case_of(f"import torch\nx = 1\n{line}\n").pythons[0] == (3, minor)


def test_metadata_is_read_whatever_the_line_ends():
    block = "# /// script\n# requires-python = '>=3.9,<3.12'\n# [tool.torchwhen]\n# timeout = 5\n"
    text = block + "# variants = { big = ['9'] }\n# ///\nimport torch\nprint(1)\n"
    case = case_of(text.replace("\n", " \r\n")).with_variant("big")
    assert (case.settings.timeout, case.chosen.args, case.pythons) == (5, ("9",), ((3, 9), (3, 11)))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("# [tool.torchwhen]\n# timout = 5\n# ///", "Did you mean timeout"),
        ("# a = \n# ///", "line 2"),
        ("# a = 1", "no closing"),
    ],
)
def test_a_mistake_in_metadata_is_named(block, message):
    with pytest.raises(BadInput, match=message):
        case_of(f"# /// script\n{block}\nimport torch\nprint(1)\n")


@pytest.mark.parametrize(
    ("body", "caught"),
    [
        ("x.pin_memory()", True),
        ("torch.Generator(device='cuda')", True),
        ("torch.Generator(device='opengl')", False),
        ("d = 'cuda' if torch.cuda.is_available() else 'cpu'", False),
    ],
)
def test_gpu_calls_inside_try_are_seen(body, caught):
    assert syntax.catches_gpu_errors(ast.parse(f"try:\n  {body}\nexcept: pass")) is caught


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        *(("", encoding) for encoding in ("utf-8", "windows-1252")),
        *(("\ufeff", f"utf-{form}") for form in ("8", "16-le", "16-be", "32-le", "32-be")),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, mark, encoding):
    script = "print('café \u2013 5 €')\n"
    (tmp_path / "bug.py").write_bytes((mark + script).encode(encoding))
    assert find_case(str(tmp_path / "bug.py")).source == script


@pytest.mark.parametrize("data", [b"x = 1 # \x81", "x = 1 # ab".encode("utf-16")[:-1]])
def test_a_damaged_byte_spoils_only_itself(tmp_path, data):
    (tmp_path / "bug.py").write_bytes(data)
    assert find_case(str(tmp_path / "bug.py")).source.startswith("x = 1 # ")
