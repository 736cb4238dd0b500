import math
import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import failure_search
from torchwhen.model.attempt import Attempt
from torchwhen.model.signatures import alike, alike_or_reworded, matches
from torchwhen.search.failures import search_failure
from torchwhen.search.flakiness import chance_of_missing
from torchwhen.search.history import History, coarse_to_fine
from torchwhen.search.question import Question
from torchwhen.search.rows import search_row

# A history is written one letter a release, oldest first.
LETTERS = {
    ".": Attempt("pass"),
    "X": Attempt("crash", "SIGSEGV at line 5", "SIGSEGV", lines=(5,)),
    "A": Attempt("crash", "SIGABRT at line 9", "SIGABRT", lines=(9,)),
    "E": Attempt("error", "RuntimeError at line 5", "RuntimeError", "bad rank", lines=(5,)),
    "R": Attempt("error", "RuntimeError at line 5", "RuntimeError", "wrong rank", lines=(5,)),
    "S": Attempt("error", "RuntimeError at line 5", "RuntimeError", "odd strides", lines=(5,)),
    "e": Attempt("error", "ValueError at line 2", "ValueError", "odd", lines=(2,)),
    "W": Attempt("wrong", "AssertionError at line 6", "AssertionError", lines=(6,)),
    "T": Attempt("timeout", "over 5 s"),
    "m": Attempt("error", "AttributeError at line 3", "AttributeError", lines=(3,), lacks="api"),
    "p": Attempt("error", "no scipy", "ModuleNotFoundError", lines=(1,), lacks="package"),
    "d": Attempt("error", "no pkg", "ModuleNotFoundError", lines=(4,), lacks="dependency"),
    "g": Attempt("error", "no driver", "RuntimeError", "Found no NVIDIA driver", lines=(2,)),
    "-": Attempt("unavailable", "no wheel"),
}


def history_of(letters):
    return History([f"r{n}" for n in range(len(letters))], lambda n, *_: LETTERS[letters[n]])


def search(letters, **question):
    history = history_of(letters)
    return search_failure(history, Question(**question)), history


def edges(answer):
    return [(b.kind, b.before, b.after, *b.untested) for b in answer.boundaries]


@pytest.mark.parametrize(
    ("letters", "question", "expected"),
    [
        ("....XXXX", {}, [("introduced", 3, 4)]),
        ("XXX.....", {}, [("fixed", 2, 3)]),
        ("......X.......", {}, [("introduced", 5, 6), ("fixed", 6, 7)]),
        ("..XAXA..", {}, [("introduced", 1, 2), ("fixed", 5, 6)]),
        ("mmmWW...", {}, [("first-seen", 2, 3), ("fixed", 4, 5)]),
        ("eeeWW...", {}, [("first-seen", 2, 3), ("fixed", 4, 5)]),
        ("mm..EE..", {}, [("introduced", 3, 4), ("fixed", 5, 6)]),
        ("..-e-XXX", {}, [("introduced", 1, 5, 2, 3, 4)]),
        ("XXXXEEEE", {}, [("changed", 3, 4)]),
        ("..XXEE..", {"bad": 2}, [("introduced", 1, 2), ("changed", 3, 4)]),
        ("mm....mm", {}, [("introduced", 5, 6)]),
        ("mm....mm", {"bad": 7}, [("introduced", 5, 6)]),
        (".EE.dd...", {}, [("introduced", 0, 1), ("fixed", 2, 3)]),
        ("eeeeee..W....", {}, [("introduced", 7, 8), ("fixed", 8, 9)]),
        ("XXXXX.XXXXXXXXXX", {}, [("introduced", 5, 6)]),
        (".XX..WW", {}, [("introduced", 4, 5)]),
        (".XX..WW", {"match": "SIGSEGV"}, [("introduced", 0, 1), ("fixed", 2, 3)]),
        (".XX..WW", {"declared": "^crash"}, [("introduced", 0, 1), ("fixed", 2, 3)]),
        (".XX..WW", {"bad": 1, "declared": "wrong"}, [("introduced", 0, 1), ("fixed", 2, 3)]),
        ("X..XX..", {"good": 1}, [("introduced", 2, 3), ("fixed", 4, 5)]),
        ("..XX...", {"good": 6, "bad": 2}, [("fixed", 3, 4)]),
        ("..EE..SSSS", {"good": 0, "bad": 9}, [("introduced", 5, 6)]),
        ("..EE..SSSS", {"bad": 3}, [("introduced", 1, 2), ("fixed", 3, 4)]),
        (".EEEEEE.SS", {}, [("introduced", 7, 8)]),
        ("..EERR..", {"bad": 2}, [("introduced", 1, 2), ("changed", 3, 4), ("fixed", 5, 6)]),
        ("..EERRSS", {}, [("introduced", 1, 2), ("changed", 3, 4), ("changed", 5, 6)]),
        ("EEEERRRR", {}, [("changed", 3, 4)]),
        ("..EERR..", {"match": "rank"}, [("introduced", 1, 2), ("fixed", 5, 6)]),
        ("gg.....", {}, [("fixed", 1, 2)]),
        ("mmTTT..", {}, [("first-seen", 1, 2), ("fixed", 4, 5)]),
    ],
)
def test_edges_are_found(letters, question, expected):
    answer, _ = search(letters, **question)
    assert (answer.status, edges(answer)) == ("found", expected)


@pytest.mark.parametrize(
    ("letters", "question", "status", "words"),
    [
        ("mm.......", {}, "no-change", "Never fails"),
        ("XXXXXXXXX", {}, "no-change", "Always fails"),
        ("..XX", {"match": "nothing like it"}, "no-change", "as --match says"),
        ("TTTTT", {}, "inconclusive", "--timeout"),
        ("mmmmm", {}, "inconclusive", "No release can run it"),
        ("-----", {}, "inconclusive", "no wheel"),
        ("ppppp", {}, "inconclusive", "package is missing"),
        ("....", {"good": 3}, "inconclusive", "No release newer"),
        ("ggggg", {}, "inconclusive", "needs CUDA"),
        ("..dd.", {"bad": 2}, "inconclusive", "package is missing"),
        ("XX...", {"good": 0, "bad": 1}, "inconclusive", "--good r0 gives crash"),
        ("-..XX", {"good": 0, "bad": 4}, "inconclusive", "--good r0 cannot run: no wheel"),
        ("XX...", {"bad": 4}, "inconclusive", "passed 21 times"),
        ("mm...", {"bad": 1, "good": 4}, "inconclusive", "too old"),
        ("..XXX", {"bad": 4, "match": "ValueError"}, "inconclusive", "does not match"),
    ],
)
def test_no_release_is_named_without_cause(letters, question, status, words):
    answer, _ = search(letters, **question)
    assert (answer.status, answer.boundaries) == (status, ())
    assert words in answer.summary


@pytest.mark.parametrize("letter", ".X")
def test_no_change_is_said_only_after_running_every_release(letter):
    assert all(search(letter * 53)[1].attempts)


def test_a_missing_package_stops_the_search_at_once():
    assert sum(map(len, search("p" * 53)[1].attempts)) == 1


def test_a_hint_is_tried_early_but_is_not_believed():
    _, hinted = search("." * 40 + "X" + "." * 12, hints=(40,))
    assert sum(map(bool, hinted.attempts)) <= 14
    assert edges(search("...XX.....", hints=(8,))[0]) == [("introduced", 2, 3), ("fixed", 4, 5)]


@given(st.data(), st.integers(2, 80), st.booleans())
def test_a_steady_failure_between_ends_takes_a_binary_search(data, count, is_fix):
    low = data.draw(st.integers(0, count - 2))
    high = data.draw(st.integers(low + 1, count - 1))
    step = data.draw(st.integers(low + 1, high))
    old, new = "X." if is_fix else ".X"
    ends = {"bad": low, "good": high} if is_fix else {"good": low, "bad": high}
    answer, history = search(old * step + new * (count - step), **ends)
    ran = [release for release, seen in enumerate(history.attempts) if seen]
    assert edges(answer) == [("fixed" if is_fix else "introduced", step - 1, step)]
    assert (ran[0], ran[-1]) == (low, high)
    assert len(ran) <= math.ceil(math.log2(high - low + 1)) + 2


@given(st.data(), st.text("".join(LETTERS) + "...XX", min_size=1, max_size=25))
def test_every_claim_is_true_of_any_history(data, letters):
    ends = st.none() | st.integers(0, len(letters) - 1)
    good, bad = data.draw(ends), data.draw(ends)
    answer, history = search(letters, good=good if good != bad else None, bad=bad)
    assert bool(answer.boundaries) == (answer.status == "found")
    for edge in answer.boundaries:
        before, after = LETTERS[letters[edge.before]], LETTERS[letters[edge.after]]
        assert edge.untested == tuple(range(edge.before + 1, edge.after))
        assert all(history.attempts[n] for n in range(edge.before, edge.after + 1))
        assert "." not in letters[edge.before + 1 : edge.after]
        assert (before.outcome == "pass") == (edge.kind == "introduced")
        assert (after.outcome == "pass") == (edge.kind == "fixed")
        assert not alike(before, after)
        assert edge.rewording in (None, (before, after))
        assert any(alike_or_reworded(side, answer.followed) for side in (before, after))


@given(st.integers(0, 60), st.integers(0, 60))
def test_coarse_to_fine_starts_at_the_newest_and_misses_nothing(first, more):
    order = coarse_to_fine(first, first + more)
    assert order[0] == first + more
    assert sorted(order) == list(range(first, first + more + 1))


def simulated(simulation, count):
    ways = failure_search.WAYS
    trials = [simulation(f"test {n}", ways[n % len(ways)]) for n in range(count)]
    return Counter(trial.verdict for trial in trials), sum(trial.risk for trial in trials)


def test_flaky_failures_are_misplaced_no_more_often_than_the_confidences_allow():
    counts, allowed = simulated(failure_search.simulate, 600)
    assert counts["right"] >= 594
    assert counts["wrong"] <= math.ceil(allowed) <= 3


def test_several_failures_with_rewordings_are_told_apart():
    counts, _ = simulated(failure_search.simulate_several, 600)
    assert counts["right"] >= 590
    assert counts["wrong"] < 3


def test_a_message_that_differs_on_every_run_is_one_failure():
    def run(release, number, _):
        key = "".join(random.Random(f"{release} {number}").choices("qwrtyzxv", k=6))
        return replace(LETTERS["E"], message=f"no key {key}") if release > 4 else LETTERS["."]

    answer = search_failure(History(list("abcdefghijkl"), run), Question())
    assert edges(answer) == [("introduced", 4, 5)]


def test_the_summary_claims_only_releases_that_ran():
    assert search("XX.")[0].summary == "Fails on every release from r0 to r1."
    assert search("X" * 30 + ".")[0].summary.startswith("Fails on the 8 releases judged from r0 ")


def test_a_pattern_is_given_more_than_one_attempt_to_match():
    def run(release, number, _):
        return LETTERS[("EX" if release else "..")[number % 2]]

    answer = search_failure(History(["a", "b"], run), Question(0, 1, match="SEGV"))
    assert edges(answer) == [("introduced", 0, 1)]


def test_a_failure_seen_once_is_too_rare_to_place():
    def run(release, number, _):
        return LETTERS["X" if (release, number) == (5, 0) else "."]

    answer = search_failure(History(list("abcdef"), run), Question())
    assert (answer.status, answer.boundaries) == ("inconclusive", ())


def test_a_good_end_that_fails_later_is_a_contradiction():
    def run(release, number, _):
        return LETTERS["X" if number % 2 == (release == 0) else "."]

    answer = search_failure(History(list("abc"), run), Question(good=0, bad=2))
    assert "--good a gives crash" in answer.summary


def test_the_chance_of_missing_is_the_beta_integral():
    assert chance_of_missing(4, 0, 3) == pytest.approx(2 / 7 * 5 / 280)
    assert chance_of_missing(1, 1, 1) == pytest.approx(0.5)


def test_crashes_differ_only_when_their_stacks_clearly_do():
    def crash(cause, line, *functions, importing=False):
        return Attempt(
            "crash", cause=cause, lines=(line,), functions=functions, importing=importing
        )

    assert alike(crash("SIGSEGV", 3), crash("SIGABRT", 8))
    assert alike(crash("SIGSEGV", 3, "main", "step"), crash("SIGABRT", 8, "main"))
    assert not alike(crash("SIGSEGV", 3, "main", "load"), crash("SIGSEGV", 8, "main", "step"))
    assert not alike(crash("SIGFPE", 3), crash("SIGSEGV", 8))
    assert not alike(crash("SIGSEGV", 1, importing=True), crash("SIGSEGV", 8))


def test_a_pattern_does_not_match_source_lines_in_a_traceback():
    quoted = Attempt("error", "KeyError", "KeyError", "'k'", stderr="raise ValueError(table['k'])")
    assert matches("KeyError", quoted)
    assert not matches("ValueError", quoted)
    assert matches("double free", Attempt("crash", "SIGABRT", stderr="double free or corruption"))


def test_a_row_has_every_change_between_its_cells_bisected():
    history = history_of("mm..XXX...WWWW..EE")
    for release in (0, 3, 6, 9, 12, 15, 17):
        history.first(release)
    assert [edges(answer) for answer in search_row(history, bisect=True)] == [
        [("introduced", 3, 4), ("fixed", 6, 7)],
        [("introduced", 9, 10), ("fixed", 13, 14)],
        [("introduced", 15, 16)],
    ]
