import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.core.text import printable
from chi.frontends.terminal import styles
from chi.frontends.terminal.inline import inline
from chi.frontends.terminal.lines import clip, text_of, width_of, wrap
from chi.frontends.terminal.markdown import MarkdownStream

DOCUMENT = """

# Plan


Use **bold**, *italic*, `a<b>` and [docs](https://example.com/d); keep [/b], List<int>, __init__.

- first item, which is long enough to need a second row
  2. nested
> quoted words that also go on for a while longer

| name | size |
|------|-----:|
| 漢字 | 1 |
| b | 200 |
---
```python
def f():
    return "a very long line of code is left whole so that it can be copied"
```
"""


def render(text, width=40, piece=10**9):
    stream = MarkdownStream()
    rows = []
    for start in range(0, len(text), piece):
        rows += stream.feed(text[start : start + piece], width)
        stream.preview(width)
    return rows + stream.close(width)


def shown(text, **options):
    return [text_of(row) for row in render(text, **options)]


def style_of(rows, word):
    return next(style.strip() for row in rows for style, text in row if word in text)


@pytest.mark.parametrize("piece", [1, 7, 10**9])
def test_a_document_looks_the_same_however_it_is_split(piece):
    assert shown(DOCUMENT, piece=piece) == [
        "Plan",
        "",
        "Use bold, italic, a<b> and docs",
        "(https://example.com/d); keep [/b],",
        "List<int>, __init__.",
        "",
        "• first item, which is long enough to",
        "  need a second row",
        "  2. nested",
        "│ quoted words that also go on for a",
        "│ while longer",
        "",
        "name  size",
        "────  ────",
        "漢字     1",
        "b      200",
        "─" * 40,
        "```python",
        "def f():",
        '    return "a very long line of code is left whole so that it can be copied"',
        "```",
    ]


def test_emphasis_and_code_get_their_styles():
    rows = render(DOCUMENT)
    assert [style_of(rows, word) for word in ("bold", "italic", "a<b>", "def", "a very")] == [
        styles.BOLD,
        styles.ITALIC,
        styles.ACCENT,
        styles.KEYWORD,
        styles.STRING,
    ]


@pytest.mark.parametrize(
    ("language", "opening", "closing", "style"),
    [("python", 'x = """', '"""', styles.STRING), ("js", "/* a", "*/", styles.COMMENT)],
)
def test_a_string_or_comment_keeps_its_colour_over_lines(language, opening, closing, style):
    rows = render(f"```{language}\n{opening}\nif inside\n\nstill\n{closing}\nreturn\n```")
    assert [style_of(rows, word) for word in ("inside", "still")] == [style, style]
    assert style_of(rows, "return") == styles.KEYWORD


def test_a_longer_fence_holds_a_shorter_one():
    assert shown("````\n```\n# no heading\n````\n# heading")[2:] == [
        "# no heading",
        "````",
        "heading",
    ]


def test_a_table_too_wide_for_the_window_becomes_a_list():
    table = "| language | implementation | licence |\n|-|-|-|\n| Python | CPython | PSF-2.0 |"
    assert shown(table, width=24) == [
        "language: Python",
        "implementation: CPython",
        "licence: PSF-2.0",
    ]


def test_bars_without_a_divider_are_only_text():
    assert shown("ls | wc\nthen a | b") == ["ls | wc", "then a | b"]


def test_the_unfinished_line_is_previewed():
    stream = MarkdownStream()
    assert [text_of(row) for row in stream.feed("done\n\n- on its **way**", 40)] == ["done"]
    assert [text_of(row) for row in stream.preview(40)] == ["", "• on its way"]


@pytest.mark.parametrize(
    "text",
    [
        "word **bold words** " * 2000,
        "字" * 40_000,
        "```\n" + "x" * 40_000,
        "|a|\n|-|\n" + "|b|\n" * 2000,
    ],
    ids=["paragraph", "no spaces", "code", "table"],
)
def test_what_is_redrawn_stays_small_however_long_the_text(text):
    stream = MarkdownStream()
    rows = [row for at in range(0, len(text), 50) for row in stream.feed(text[at : at + 50], 80)]
    assert len(stream.preview(80)) <= 100
    drawn = "".join(map(text_of, rows + stream.close(80)))
    assert [drawn.count(mark) for mark in "w字xb*"] == [*map(text.count, "w字xb"), 0]


def test_a_long_paragraph_wraps_as_if_it_had_come_whole():
    words = "**b {0} b** 2 * {0} `c * {0}` _i i_ snake_case [l l](u) ".format
    text = "* " + "".join(map(words, range(100))).strip()
    whole = [text_of(row) for row in wrap(inline(text[2:]), 40, [("", "• ")])]
    assert shown(text, piece=4) == shown(text) == whole


def test_a_paragraph_reaches_the_scrollback_before_it_ends():
    stream = MarkdownStream()
    rows = [row for _ in range(50) for row in stream.feed("some words ", 40)]
    assert len(rows) >= 12 and len(stream.preview(40)) <= 2


def test_a_split_escape_sequence_is_removed_whole():
    assert shown("a\x1b]0;title\x07b\x1b[31mc&#x202e;&#10;d", piece=1) == ["abc d"]


PIECES = ["\n", " ", "|", "-", "*", "**", "`", "```", "#", ">", "1. ", "[", "](", ")", "![", "\t"]
PIECES += [
    "a",
    "word",
    "漢",
    "é",
    "\u0301",
    "😀",
    "\x1b",
    "\x9b",
    "\r",
    "\ud800",
    "&#27;",
    ":-:",
    "\\",
]


@given(st.lists(st.sampled_from(PIECES), max_size=80), st.integers(8, 30))
def test_any_text_gives_printable_rows_that_fit(pieces, width):
    text = "".join(pieces)
    for row in render(text, width, piece=3):
        assert printable(text_of(row)) == text_of(row) and "\n" not in text_of(row)
        assert width_of(row) <= width or "```" in text
        assert width_of(clip(row, 5)) <= 5


@pytest.mark.parametrize("piece", [1, 7, 10**9])
def test_indented_code_stays_as_written_but_a_list_item_may_go_on_indented(piece):
    code = "    ls *.py | grep -v \\_x*  # and a remark that is too long for the row"
    text = f"Run:\n\n{code}\n    - 1\n\n1. Then\n\n    *this*\n\nAnd\n\n    *that*\n"
    rows = [row for row in shown(text, piece=piece) if row]
    assert rows == ["Run:", code, "    - 1", "1. Then", "    this", "And", "    *that*"]


def test_a_line_break_in_a_cell_is_a_space():
    assert shown("| a |\n|---|\n| one<br>two |")[-1] == "one two"
