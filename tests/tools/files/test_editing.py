import codecs

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from chi.core.diff_counts import count_lines
from chi.core.errors import ToolError
from chi.tools.files.editing import plan_edit, plan_write
from chi.workspace.diffs import file_diff


@pytest.fixture
def edit(workspace):
    def edited(content, new, old=None, start=None, end=None):
        (workspace / "f").write_bytes(content)
        return plan_edit(workspace, "f", new, old, start, end).after

    return edited


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nb\nC\n", b"a\r\nb\nC\r\nd\n"),
        (b"a\nb\r\nc\n", "b", "x\ny", b"a\nx\r\ny\r\nc\n"),
        (b"a\r\nb", "\nb", "", b"a"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n"),
        (b"\xc3\xa9\xe9\nx\n", "é\ufffd\nx", "é\ufffd\ny", b"\xc3\xa9\xe9\ny\n"),
        (b"a\x0cb\rc\xe2\x80\xa8d", "d", "e", b"a\x0cb\rc\xe2\x80\xa8e"),
        ("a\r\nb\r\n".encode("utf-16"), "a\n", "é\n", "é\r\nb\r\n".encode("utf-16")),
        (codecs.BOM_UTF16_BE + b"\0a", "a", "b", codecs.BOM_UTF16_BE + b"\0b"),
    ],
)
def test_bytes_outside_the_edit_stay(edit, before, old, new, after):
    assert edit(before, new, old) == after


_BYTES = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\xe9", "é".encode()])).map(
    b"".join
)


@given(_BYTES, _BYTES)
def test_whatever_surrounds_an_edit_stays(edit, left, right):
    assume(left + right)
    assert edit(left + b"OLD" + right, "new", "OLD") == left + b"new" + right


def test_line_ranges(edit):
    assert edit(b"a\r\nb\r\nc\r\n", "x", start=2) == b"a\r\nx\r\nc\r\n"
    assert edit(b"a\nb\nc", "x", start=2, end=9) == b"a\nx"
    assert edit(b"a\nb\nc\n", "", start=1, end=2) == b"c\n"
    assert edit(b"", "x\n", start=1) == b"x\n"
    assert edit(b"a\na\na\n", "x", "a", start=2) == b"a\nx\na\n"


@pytest.mark.parametrize(
    ("before", "arguments", "problem"),
    [
        (b"a\nb\na\n", {"old": "a"}, r"more than once in f \(lines 1, 3\).*make it unique"),
        (b"aaa", {"old": "aa"}, "make it unique"),
        (b"a\n", {"start": 3}, r"past the end of f \(1 line\)"),
        (b"a\n", {"start": 0}, "count from 1"),
        (b"a\n", {}, "give old_text, or start_line"),
        (b"a\0", {"old": "a"}, "binary"),
        (b"\xc3\xa9\xe9 x", {"old": "é\ufffd x"}, "would lose them"),
        (b"one\ntwo\n", {"old": "unrelated words"}, "Nothing in it is close"),
    ],
)
def test_refusals_say_what_to_do(edit, before, arguments, problem):
    with pytest.raises(ToolError, match=problem):
        edit(before, "\ufffd!", **arguments)


def test_a_miss_shows_the_nearest_text(edit):
    source = "".join(f"def f{n}(x):\n\treturn x + {n}\n\n" for n in range(3000)).encode()
    with pytest.raises(ToolError) as blanks:
        edit(source, "", "def f1500(x):\n    return x + 1500")
    assert "lines 4501-4502; only whitespace differs" in str(blanks.value)
    assert str(blanks.value).endswith(":\ndef f1500(x):\n\treturn x + 1500")
    with pytest.raises(ToolError, match=r"(?s)at line 2\. .*:\n    total = price \* count$"):
        edit(b"x = 1\n    total = price * count\ny = 2\n", "", "totl = prise * count")


def test_write_keeps_the_style_of_the_file_it_replaces(workspace):
    (workspace / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    assert plan_write(workspace, "f", "x\nb\ny").after == b"\xef\xbb\xbfx\r\nb\r\ny"
    assert plan_write(workspace, "new", "x\r\ny\n").after == b"x\r\ny\n"


def test_diffs_number_their_lines_and_stay_bounded():
    before = "".join(f"{n}\n" for n in range(1, 9001)).encode()
    assert file_diff("f", before, before.replace(b"\n5000\n", b"\nx\n")) == (
        "--- f\n+++ f\n@@ -4997,7 +4997,7 @@\n 4997\n 4998\n 4999\n-5000\n+x\n 5001\n 5002\n 5003\n"
    )
    rewritten = file_diff("f", before, before.replace(b"\n", b"!\n"))
    assert rewritten.endswith("[16001 more lines: 9000 added, 7001 removed]\n")
    assert count_lines(rewritten) == (9000, 9000)
    assert count_lines(file_diff("f", before, b"first\n" + before + b"last\n")) == (2, 0)
    assert count_lines(file_diff("f", b"-- old\n", b"++ new\n++ too\n")) == (2, 1)
    assert file_diff("f", None, b"a").endswith("+a\n\\ No newline at end of file\n")


def test_replace_all_keeps_the_bytes_between_and_takes_a_range(workspace):
    (workspace / "a.txt").write_bytes(b"aa b a\r\nkeep\n\r\na\r\n")
    plan = plan_edit(workspace, "a.txt", "xa", "a", replace_all=True)
    assert plan.after == b"xaxa b xa\r\nkeep\n\r\nxa\r\n" and "4 occurrences" in plan.report
    ranged = plan_edit(workspace, "a.txt", "", "a", 2, 4, replace_all=True)
    assert ranged.after == b"aa b a\r\nkeep\n\r\n\r\n"
    with pytest.raises(ToolError, match="Leave out the line numbers"):
        plan_edit(workspace, "a.txt", "x", "2\tkeep", replace_all=True)
