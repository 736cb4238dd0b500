import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwhen.model.results import Cell
from torchwhen.search.support import find_support, specifier

KNOWN = ["1.8.0", "1.8.1", "1.9.0", "1.9.1", "2.1.0", "2.2.0", "2.2.1", "2.3.0", "2.3.1"]
CELLS = {
    "+": {"outcome": "pass", "attempts": 1},
    "x": {"outcome": "error", "attempts": 1},
    "a": {"outcome": "unsupported", "attempts": 1},
    "s": {"outcome": "unavailable", "detail": "skipped: no GPU"},
    "u": {"outcome": "unavailable", "detail": "its requirements could not be resolved"},
}


@pytest.mark.parametrize(
    ("rows", "supported"),
    [
        (["xx+++xx++"], ">=1.9,!=2.2.*"),
        ([".x++x.x.+", ".+.++.+.+"], ">=1.9,!=2.1.*,!=2.2.*,!=2.3.0"),
        (["+++++++xx"], "<2.3"),
        (["+...+...."], ""),
        (["+...u...+"], "!=1.8.1,!=1.9.*,!=2.1.*,!=2.2.*,!=2.3.0"),
        (["s.......+", "+.......+", "x.......x"], ""),
        (["u.+.+...u"], ""),
        (["x.......x"], None),
        (["a.......a", "+.......+"], None),
        (["s.......s"], None),
        (["........x", "........+"], None),
    ],
)
def test_the_range_holds_only_what_ran_well_or_lies_between_such(rows, supported):
    cells = [
        Cell(case=f"test_it.py::test_{number}", release=name, device="cpu", **CELLS[mark])
        for number, row in enumerate(rows)
        for name, mark in zip(KNOWN, row, strict=True)
        if mark != "."
    ]
    asked = [name for name, mark in zip(KNOWN, rows[-1], strict=True) if mark != "."]
    assert find_support(cells, "cpu", KNOWN, asked, KNOWN[-1]).supported == supported


@given(st.lists(st.booleans(), min_size=len(KNOWN), max_size=len(KNOWN)))
def test_a_specifier_admits_exactly_the_releases_that_work(marks):
    works = dict(zip(map(Version, KNOWN), marks, strict=True))
    found = specifier(works, [version for version in works if not works[version]])
    allowed = SpecifierSet("<0" if found is None else found)
    assert {version: version in allowed for version in works} == works
    assert ("0.1" in allowed, "9.0" in allowed) == (marks[0], marks[-1])
