import pytest

from torchwhen.model.attempt import Attempt
from torchwhen.model.signatures import alike, is_reworded


def error(message, cause="RuntimeError"):
    outcome = "wrong" if cause == "AssertionError" else "error"
    return Attempt(outcome, cause=cause, message=message, lines=(4,))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("size mismatch, m1: [2 x 3], m2: [4 x 5]", "size mismatch, m1: [20 x 3], m2: [4 x 50]"),
        ("shapes cannot be multiplied (2x3 and 4x5)", "shapes cannot be multiplied (7x1 and 2x2)"),
        (
            "cannot call <Net object at 0x7f00aa00bb00>",
            "cannot call <Net object at 0x55d1c0ffee10>",
        ),
        ("cannot open /tmp/tmpab_1x9zq/m.pt", "cannot open /var/tmp/other/m.pt"),
        ("bad rank at /pytorch/aten/src/TH/THTensor.cpp:41", "bad rank"),
        ("found tensor([nan, 1.], grad_fn=<AddBackward0>)", "found tensor([[2.5]])"),
        ("tried to allocate 2.00 GiB", "tried to allocate 512 MiB"),
        ("forward() takes 2 arguments", "Net.forward() takes 2 arguments"),
        ("bad rank\nframe #0: c10::Error::Error()", "bad rank\nframe #0: at::native::sum()"),
    ],
)
def test_numbers_addresses_and_paths_are_not_part_of_a_failure(one, other):
    assert alike(error(one), error(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("expected scalar type Long", "stride mismatch"),
        ("expected scalar type Long", "expected scalar type Float"),
        ("not implemented for float16", "not implemented for float64"),
        ("needs dim < 3", "needs dim > 3"),
        ("backend raised:\nKeyError: 'x'", "backend raised:\nTypeError: not callable"),
    ],
)
def test_other_words_are_a_change(one, other):
    assert not alike(error(one), error(other))
    assert is_reworded(error(one), error(other))


def test_an_assertion_is_the_same_whatever_wrong_value_it_prints():
    one = error("got [1, 2] and True\nMismatched elements: 1", "AssertionError")
    assert alike(one, error("got ['a'] and False\nGreatest difference: 3", "AssertionError"))
    assert not alike(one, error("the gradient is missing", "AssertionError"))


def test_a_new_type_for_the_same_words_is_a_change_but_another_error_is_not():
    assert is_reworded(error("index too large"), error("index too large", "IndexError"))
    assert not is_reworded(error("index too large"), error("no such key", "KeyError"))
