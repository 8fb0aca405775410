from pathlib import Path

import pytest

from chi.client.view.items import Call
from chi.frontends.acp.calls import diffs, fenced
from chi.workspace.diffs import file_diff

LONG = "x" * 2000
FAR = "".join(f"{number}\n" for number in range(20))


@pytest.mark.parametrize(
    ("before", "after", "arguments", "expected"),
    [
        ("a\n", "-- b\n@@ c @@", {}, [("a\n", "-- b\n@@ c @@")]),
        (None, "", {}, []),
        (None, f"{LONG}\n", {"content": f"{LONG}\n"}, [(None, f"{LONG}\n")]),
        (f"{LONG}a", f"{LONG}b", {"old_text": "a", "new_text": "b"}, [("a", "b")]),
        (
            f"a\n{FAR}z\n",
            f"A\n{FAR}",
            {},
            [("a\n0\n1\n2\n", "A\n0\n1\n2\n"), ("17\n18\n19\nz\n", "17\n18\n19\n")],
        ),
    ],
    ids=["marks", "empty", "long file", "long line", "two hunks"],
)
def test_a_diff_becomes_old_and_new_text(before, after, arguments, expected):
    unified = file_diff("f", before and before.encode(), after.encode())
    call = Call.begun("id", 0, "edit", {"path": "f", **arguments})
    assert [(at["oldText"], at["newText"]) for at in diffs(call, unified, Path("/"))] == expected


def test_output_cannot_close_its_fence():
    assert fenced("```\n![](http://a.invalid)") == "````\n```\n![](http://a.invalid)\n````"
