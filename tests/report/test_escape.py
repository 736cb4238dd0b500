import subprocess
import sys

import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from torchwhen.report.escape import fenced, inline, link

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PLACES = [
    ("{}", ["p"]),
    ("## {}", ["h2"]),
    ("- {}", ["ul", "li"]),
    ("[{}](x)", ["p", "a"]),
    ("| {} | |\n|-|-|", ["table", "thead", "tr", "th", "th"]),
]
PIECES = [*"\\`*_[]()<>|~$&#@!:+=-. \n1aé", "<script>", "&amp;", "&#65;", "http://", "www.", "---"]


def parsed(markdown):
    return BeautifulSoup(PARSER.render(markdown), "html.parser")


@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
def test_any_text_stays_literal_wherever_it_is_put(text):
    for place, tags in PLACES:
        page = parsed(place.format(inline(text)))
        assert [tag.name for tag in page.find_all()] == tags
        assert page.get_text().replace("\u200b", "").strip() == " ".join(text.split())


@pytest.mark.parametrize(
    "text", ["deep_graph", "1.13.0 to 2.0.1", "a > b & c (1.5x)", "at::native::sum", "a @ b # c"]
)
def test_text_that_needs_no_escape_is_left_alone(text):
    assert inline(text) == text


@pytest.mark.parametrize("text", ["@octocat", "#123", "pytorch/pytorch#1", "GH-7", ":smile:"])
def test_githubs_shortcuts_are_broken_in_the_rendered_text(text):
    shown = parsed(inline(text)).get_text()
    assert text not in shown
    assert shown.replace("\u200b", "").strip() == text


def test_terminal_escapes_line_breaks_and_surrogates_are_removed():
    assert inline("\x1b[31mred\x1b[0m\r\nnext\u2028\udcff") == "red next \ufffd"


@pytest.mark.parametrize("text", ["```\n# out", "a\n`````\n<b>", "``\x1b[0m`\nb", "~~~", ""])
def test_content_cannot_close_its_code_block(text):
    block, *rest = PARSER.parse(fenced(text, "py`thon\n") + "\nafter")
    assert (block.info, block.content) == ("python", text.replace("\x1b[0m", "") + "\n")
    assert rest[1].content == "after"


def test_a_link_keeps_its_address():
    address = "https://example.org/a_(b))?c=1&copy;=2#d"
    assert parsed(link("a]b", address)).a["href"] == address


@pytest.mark.parametrize(
    "address", ["javascript:alert(1)", "//example.org", "https://a b", "https://u:p@example.org"]
)
def test_other_addresses_are_shown_as_text(address):
    assert parsed(link("report", address)).a is None


def test_importing_it_loads_no_heavy_library():
    code = "import sys, torchwhen.report.escape; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "matplotlib", "jinja2", "pydantic"} & set(loaded)
