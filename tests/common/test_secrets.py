import json
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchwhen.common.secrets import HIDDEN, Mask, may_be_shown


@pytest.mark.parametrize(
    "assignment",
    [
        *("OMP_NUM_THREADS=1", "FLAG=true", "TOKENIZERS_PARALLELISM=false", "MAX_TOKENS=2048"),
        *("ATEN_CPU_CAPABILITY=avx512", "TORCH_LOGS=+dynamo", "LR=0.001", "MODE=fast", "EMPTY="),
    ],
)
def test_settings_may_be_shown(assignment):
    assert may_be_shown(*assignment.split("="))


@pytest.mark.parametrize(
    "assignment",
    ["PW=hunter2", "X=hunter2", "X=swordfish", "PIN=1234", "TORCH_KEY=abc", "TORCH_HOME=/a/b/c"],
)
def test_anything_else_may_not(assignment):
    assert not may_be_shown(*assignment.split("="))


@pytest.mark.parametrize(
    "quoted", [str, repr, ascii, json.dumps, quote, quote_plus, lambda text: repr(text.encode())]
)
def test_a_value_is_hidden_however_it_is_quoted(quoted):
    value = "zq'x\\7 é/\"&\nsecond-line"
    assert Mask([value])(f"<{quoted(value)}>").strip("<>b'\"") == "hidden"


@given(st.text(string.ascii_uppercase, min_size=8, max_size=500), st.data())
def test_a_cut_leaves_at_most_two_characters(value, data):
    at = data.draw(st.integers(1, len(value) - 1))
    cut = data.draw(st.sampled_from(["...", "\n[12 bytes left out]\n"]))
    mask = Mask([value])
    for text in (f"a {value[:at]}", f"{value[at:]} b", f"a {value[:at]}{cut}{value[at:]} b"):
        assert sum(map(str.isupper, mask(text))) <= 4


def test_numbers_and_words_that_only_contain_a_value_stay():
    mask = Mask(["1234", "rain"])
    assert mask("training 0.1234 51234 1234.5") == "training 0.1234 51234 1234.5"
    assert mask("pin 1234. \x1b[31mrain") == f"pin {HIDDEN}. \x1b[31m{HIDDEN}"


def test_the_password_of_an_address_is_hidden_by_itself():
    assert Mask(["pg://me:s%40same@db/x"])("wrong: s@same!") == f"wrong: {HIDDEN}!"


def test_a_file_is_masked_across_the_blocks_that_it_is_read_in(tmp_path):
    path = tmp_path / "stdout"
    path.write_text("-" * ((1 << 20) - 3) + "hunter2" + "-" * ((1 << 20) - 8) + "hunter2\n")
    Mask(["hunter2"]).rewrite(path)
    assert path.read_text().replace(HIDDEN, "").strip("-\n") == ""
