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
    sent = sum(len(growing.add(piece * 8).get("open", "")) for _ in range(200))
    assert sent <= 6 * len(markup.render(piece * 1600))  # Sending it all each time would be 100.


@pytest.mark.parametrize(
    ("heading", "row", "tag"),
    [("", "- **a**\n", "<li>"), ("", "1. **a**\n\n", "<li>"), ("|x|\n|-|\n", "|**a**|\n", "<td>")],
)
def test_each_row_of_a_long_block_is_rendered_as_it_comes(heading, row, tag):
    growing = markup.Growing()
    growing.add(heading)
    for count in range(1, 400):
        growth = growing.add(row)
        assert growth["kept_rows"] + growth["open"].count(tag) == count
        assert growth["open"].count(tag) <= 2
    assert growing.so_far()["open"] == markup.render(heading + row * 399)


def test_a_very_long_list_is_drawn_in_batches_and_never_as_raw_text():
    growing = markup.Growing()
    growths = [growing.add(f"- row {number}\n") for number in range(2000)]
    drawn = [growth for growth in growths if not growth.get("held")]
    assert len(drawn) < 550 and all("open" in growth for growth in drawn)
    assert f"row {drawn[-1]['kept_rows']}<" in drawn[-1]["open"]


def test_bare_addresses_and_task_lists_are_drawn():
    drawn = LexborHTMLParser(markup.render("- [x] setup.py\n- [ ] https://example.org/a_b."))
    assert [node.attributes["href"] for node in drawn.css("a")] == ["https://example.org/a_b"]
    assert ["checked" in node.attributes for node in drawn.css("input")] == [True, False]
