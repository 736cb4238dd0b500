import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchwhen.model.attempt import Attempt
from torchwhen.search.history import History
from torchwhen.search.outputs import search_output
from torchwhen.search.printed import comparable, output_diff, same_output
from torchwhen.search.question import Question


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("0.12345678", "0.12345699", True),
        ("tensor([ 0.1234, -0.0000])", "tensor([0.1235,  0.0000])", True),
        ("0.1234", "0.1237", False),
        ("0.1", "0.2", False),
        ("0.0001", "0.0002", False),
        ("1e-08", "9e-08", False),
        ("tensor(1.0000e-08)", "tensor(1.0001e-08)", True),
        ("tensor([0.5000, 2.0000])", "tensor([5.0000e-01, 2.0000e+00])", True),
        ("tensor([0.0012, 0.0000])", "tensor([1.2345e-03, 3.0000e-09])", True),
        ("tensor([0.0012])", "tensor([1.3345e-03])", False),
        ("0.0", "1e-08", False),
        ("0.", "-0.", True),
        ("100000", "100001", False),
        ("tensor(3)", "tensor(3.)", False),
        ("torch.float32", "torch.float64", False),
        ("nan", "0.0", False),
        ("1.0 2.0", "1.0", False),
        ("1.0000e+30", "1.0001e+30", True),
        ("1.0000e+999", "1.0000e+00", False),
    ],
)
def test_numbers_are_compared_with_a_tolerance(one, other, same):
    assert same_output(one, other, 1e-4) is same


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("0.", "-0.", False),
        ("0.1234", "0.1235", False),
        ("0.5000", "5.0000e-01", True),
        ("0.1235", "1.2346e-01", True),
    ],
)
def test_with_no_tolerance_only_the_format_may_differ(one, other, same):
    assert same_output(one, other, 0) is same


@given(st.text("0123456789.e-+ x\n", max_size=30), st.text("0123456789.e-+ x\n", max_size=30))
def test_comparing_is_symmetric(one, other):
    assert same_output(one, other, 1e-4) == same_output(other, one, 1e-4)


def test_the_version_and_addresses_are_not_output():
    one = comparable("2.1.0+cu121 <F at 0x7f00aa00bb00> 2.1.05", "2.1.0")
    assert one == comparable("1.0.1.post2 <F at 0x7f00cc00dd00> 2.1.05", "1.0.1")


def test_the_diff_shows_only_real_differences_at_their_line():
    before = "".join(f"{n}.50000001\n" for n in range(500))
    after = before.replace("01\n", "02\n").replace("400.5", "4.5")
    diff = output_diff(before, after, ("a", "b"), 1e-4).splitlines()
    assert [line for line in diff[2:] if line[0] != " "] == [
        "@@ -398,7 +398,7 @@",
        "-400.50000001",
        "+4.50000002",
    ]


def search(letters, **question):
    def run(release, number, _):
        letter = letters[release]
        printed = str(number) if letter == "?" else letter
        return Attempt("error") if letter == "-" else Attempt("pass", stdout=printed)

    history = History([f"r{n}" for n in range(len(letters))], run)
    answer = search_output(history, Question(**question), 1e-4)
    return answer.status, [(b.before, b.after) for b in answer.boundaries]


@pytest.mark.parametrize(
    ("letters", "question", "expected"),
    [
        ("aaabbbb", {}, ("found", [(2, 3)])),
        ("--aab-ccc", {}, ("found", [(3, 4), (4, 6)])),
        ("aaaaabaaaaaaa", {}, ("found", [(4, 5), (5, 6)])),
        ("abbbccd", {"bad": 2}, ("found", [(0, 1), (3, 4)])),
        ("abbbccd", {"good": 1, "bad": 5}, ("found", [(3, 4)])),
        ("aaaa", {}, ("no-change", [])),
        ("????", {}, ("inconclusive", [])),
        ("??aa", {}, ("inconclusive", [])),
        ("----", {}, ("inconclusive", [])),
    ],
)
def test_changes_of_output_are_found(letters, question, expected):
    assert search(letters, **question) == expected
