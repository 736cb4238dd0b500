"""Timings in a script's output, and a report's words against a run's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchwhen.model.attempt import Attempt
from torchwhen.model.claims import QuotedError
from torchwhen.model.signatures import is_quoted
from torchwhen.model.timings import printed_seconds, timing_patterns, without_timings
from torchwhen.search.printed import lines_shown
from torchwhen.search.varying import Varying


@pytest.mark.parametrize("line", ["cost: 0.693", "top1:76.13", "max 3.25 min 0.10", "3 samples"])
def test_a_result_is_not_taken_for_a_time(line):
    assert without_timings(line) == line


@pytest.mark.parametrize(
    "line", ["took {}", "{} ms", "{}it/s", "ETA: {}", "at 10:21:{}", "[00:{}<00:05]", "time={}"]
)
def test_a_time_is_left_out(line):
    assert without_timings(line.format(12)) == without_timings(line.format(47))


def test_a_timing_is_found_again_in_another_unit_and_on_another_step():
    (pattern,) = timing_patterns("step 3 (loss -0.5): 2.40 ms")
    assert printed_seconds(pattern, "step 12 (loss 1e-03): 850.00 us") == pytest.approx(850e-6)


@given(st.text("ab 1.:ms\\(-\n", max_size=30))
def test_each_timing_pattern_is_valid(text):
    for pattern in timing_patterns(text):
        assert (printed_seconds(pattern, text) or 0) >= 0


def test_a_reports_lines_are_looked_for_in_their_order():
    assert lines_shown("True\nFalse", ["False", "False"], 1e-4) == ["False"]
    assert lines_shown("a 1.00001\nb", ["a  1.00002", "b"], 1e-4) == ["a  1.00002", "b"]


def test_what_varied_on_one_line_is_left_out_of_its_like_and_nothing_else_is():
    varying = Varying(1e-4)
    assert varying.learn("step 1 loss 0.5 pid 7", "step 1 loss 0.5 pid 8")
    assert varying.same("step 2 loss 0.25 pid 1", "step 2 loss 0.25 pid 2")
    assert not varying.same("step 2 loss 0.25 pid 1", "step 2 loss 0.75 pid 1")


@pytest.mark.parametrize(
    ("raised", "is_the_same"),
    [
        ("\"LayerNormKernelImpl\" not implemented for 'Half'. Open a bug.", True),
        ("\"addmm_impl_cpu_\" not implemented for 'Half'", False),
        ("\"LayerNormKernelImpl\" not implemented for 'Long'", False),
    ],
)
def test_a_quoted_error_is_not_another_operators_or_dtypes(raised, is_the_same):
    quote = QuotedError(
        "exception", "RuntimeError", "\"LayerNormKernelImpl\" not implemented for 'Half'"
    )
    assert is_quoted(quote, Attempt("error", cause="RuntimeError", message=raised)) == is_the_same
