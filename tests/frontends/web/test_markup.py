import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from chi.frontends.web import markup

HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[a](javascript:alert(1))",
    "[a](vscode://file/x)",
    "[a](/api/info)",
    "<data:text/html,x>",
    "![secret](https://example.org/a.png?x=1)",
    '[a](https://example.org/"onclick="x)',
    '```"><b onclick=x>\n<i>\n```',
    "| a |\n|--:|\n| <u> |",
]
BLOCKS = ["# Title", "Some *words*\nand more", "- a\n- b", "1. a\n\n2. b", "> said", "---"]
BLOCKS += [
    "```py\nx = 1\n\ny = 2\n```",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "Title\n===",
    "    code",
]


@pytest.mark.parametrize("text", HOSTILE)
def test_text_stays_text(text):
    for node in LexborHTMLParser(markup.render(text)).css("body *"):
        assert node.tag in ("p", "a", "pre", "code", "table", "thead", "tbody", "tr", "th", "td")
        assert set(node.attributes) <= {"href", "target", "rel", "class", "data-language"}
        assert node.attributes.get("href", "https://").startswith("https://")


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(1, 20))
def test_a_stream_renders_as_the_whole_does(blocks, size):
    text, growing = "\n\n".join(blocks) + "\n", markup.Growing()
    for start in range(0, len(text), size):
        growing.add(text[start : start + size])
    shown = growing.so_far()
    assert shown["done"] + shown["open"] == markup.render(text)


@pytest.mark.parametrize("piece", ["word " * 5, "- " + "word " * 5 + "\n"])
def test_what_a_stream_sends_is_linear(piece):
    growing = markup.Growing()
    sent = sum(len("".join(growing.add(piece * 8).values())) for _ in range(200))
    assert sent <= 6 * len(markup.render(piece * 1600))  # Sending it all each time would be 100.
