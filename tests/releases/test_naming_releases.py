import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from torchwhen.common.errors import BadInput
from torchwhen.model.spec import find_release, parse_spec

KNOWN = [Version(v) for v in ("1.0.0", "1.0.1", "1.1.0", "1.10.0", "1.13.0", "2.1.0", "2.1.1")]


@pytest.mark.parametrize(
    ("typed", "release"),
    [
        ("2.1.1+cpu", "2.1.1"),
        ("v1.0.1.post2", "1.0.1"),
        ("1.13", "1.13.0"),
        ("1.10", "1.10.0"),
        (" torch==2.1 ", "2.1.0"),
        ("Latest", "2.1.1"),
    ],
)
def test_versions_are_read_as_people_write_them(typed, release):
    assert str(find_release(typed, KNOWN)) == release


@pytest.mark.parametrize(
    ("spec", "chosen"),
    [
        ("minors", "1.0.1 1.1.0 1.10.0 1.13.0 2.1.1"),
        ("last:2", "2.1.0 2.1.1"),
        ("2.1, 1.10", "1.10.0 2.1.0"),
        (">=1.1,<2", "1.1.0 1.10.0 1.13.0"),
    ],
)
def test_a_spec_picks_releases(spec, chosen):
    assert " ".join(map(str, parse_spec(spec)(KNOWN))) == chosen


@given(st.text("0123.,<>=!~* vlast:+", max_size=12))
def test_any_spec_picks_known_releases_or_is_bad_input(spec):
    try:
        chosen = parse_spec(spec)(KNOWN)
    except BadInput:
        return
    assert chosen == [version for version in KNOWN if version in chosen]
