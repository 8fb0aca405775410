"""A change lands only on content that the model, or its approver, has seen."""

import json
import os

import pytest

from chi.tools.files.syntax import parse_warning
from tests.support.agent import Agent
from tests.support.model_server import call

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


def test_a_write_needs_the_whole_current_file_to_have_been_seen(agent, chi, workspace):
    file = workspace / "f"
    file.write_text("one\ntwo\n")

    agent.use("read", path="f", start_line=1, end_line=1)
    assert agent.use("write", path="f", content="new\n").endswith("change.\n1\tone\n2\ttwo\n")
    file.write_text("one\ntwo\nmine\n")
    for _ in range(2):
        assert "has changed since you saw it" in agent.use("write", path="f", content="new\n")
    agent.use("edit", path="f", old_text="one", new_text="1")
    assert "3\tmine" in agent.use("write", path="f", content="new\n")
    assert "line numbers" in agent.use("write", path="f", content="1\t1\n2\tTWO\n")
    assert file.read_text() == "1\ntwo\nmine\n"

    chi.kill(agent.id)
    agent.use("edit", path="f", old_text="two", new_text="2\n2b")
    assert agent.use("write", path="f", content="new\n") == "Written 4 bytes to f"


def test_a_read_in_the_same_step_has_not_been_seen_yet(agent, workspace):
    (workspace / "f").write_text("old\n")
    agent.finish(agent.start(("read", {"path": "f"}), ("write", {"path": "f", "content": "x"})))
    assert (workspace / "f").read_text() == "old\n"


def test_an_attached_file_and_cat_count_as_seen(agent, chi, workspace):
    for name in "ab":
        (workspace / name).write_text(f"old {name}\n")
    chi.server.script = [call("write", path="a", content="new"), "done"]
    assert chi.run("send", "--wait", "-m", "rewrite @a", agent.id).code == 0
    agent.run("cat b")
    agent.use("write", path="b", content="new")
    assert [(workspace / name).read_text() for name in "ab"] == ["new", "new"]


def test_a_file_that_may_not_be_read_is_not_shown_by_a_write(chi, workspace):
    rule = {"id": "closed", "tool": "read", "path": "**/f", "verdict": "deny", "reason": "closed"}
    chi.configure(guardrails={"rules": [rule]})
    (workspace / "f").write_text("private\n")
    assert Agent(chi).use("write", path="f", content="x").endswith("all of it. Read it first.")


def test_line_numbers_hold_only_while_the_lines_stay_where_they_were(agent, workspace):
    file = workspace / "f"
    file.write_text(TEN_LINES)

    def by_number(line, text):
        return "edit", {"path": "f", "start_line": line, "new_text": text}

    agent.use("grep", pattern="line 9")
    assert agent.finish(agent.start(by_number(9, "nine"))) == [
        "Edited f: replaced line 9 with 1 line\nIt was:\n9\tline 9"
    ]
    agent.use("read", path="f")
    edits = by_number(3, "a\nb"), by_number(6, "x"), by_number(7, "x"), by_number(1, "one")
    results = agent.finish(agent.start(*edits))
    assert [result.split()[0] for result in results] == ["Edited", "Error:", "Error:", "Edited"]
    assert "6\tline 5\n" in results[1]

    file.write_text(moved := "mine\n" + file.read_text())
    assert "has changed since" in agent.finish(agent.start(by_number(1, "x")))[0]
    assert file.read_text() == moved and "x" not in moved


def test_an_approval_covers_only_the_diff_that_it_showed(chi, workspace):
    chi.configure(approve="ask")
    agent, file = Agent(chi), workspace / "f"
    for tool, change in (
        ("write", {"content": "new\n"}),
        ("edit", {"old_text": "a", "new_text": "b", "replace_all": True}),
    ):
        file.write_text("a\n")
        agent.asked(tool, path="f", **change)
        file.write_text("a\nand mine\n")
        assert "changed while the approval was open" in agent.answer("Allow once")
        assert file.read_text() == "a\nand mine\n"
    agent.asked("write", path="f", content="new\n")
    assert agent.answer("Allow once") == "Written 4 bytes to f"


def test_hard_links_change_together_and_a_read_only_file_not_at_all(agent, workspace):
    (workspace / "a").write_text("a long line\n")
    os.link(workspace / "a", workspace / "b")
    for old, new in (("a long", "one"), ("one", "a much longer")):
        agent.use("edit", path="a", old_text=old, new_text=new)
        assert (workspace / "b").read_text() == f"{new} line\n"
    (workspace / "a").chmod(0o444)
    assert "read-only" in agent.use("edit", path="a", old_text="line", new_text="x")


def test_a_notebook_is_read_and_edited_by_its_cells(agent, workspace):
    plot = {"output_type": "display_data", "data": {"image/png": "QUJD" * 50_000}}
    printed = {"output_type": "stream", "text": ["3\n"]}
    cells = [
        {"cell_type": "code", "outputs": [plot, printed], "source": ['a = "é"\n', "plot(a)"]},
        {"cell_type": "markdown", "source": "# End"},
    ]
    file = workspace / "n.ipynb"
    file.write_text(stored := json.dumps({"cells": cells}, indent=1, ensure_ascii=False) + "\n")

    assert [line.partition("\t")[2] for line in agent.use("read", path=file.name).splitlines()] == [
        *("[cell 1, code]", 'a = "é"', "plot(a)", "[output: a picture, image/png]"),
        *("[output]", "3", "[cell 2, markdown]", "# End"),
    ]
    agent.use("edit", path=file.name, old_text='"é"\nplot(', new_text='"é"\nshow(')
    assert file.read_text() == stored.replace("plot(a)", "show(a)")
    assert agent.use("edit", path=file.name, old_text='"markdown",', new_text='"raw"').endswith(
        "no longer parses as a notebook. Line 26: Expecting ',' delimiter\n"
        '26\t   "source": "# End"'
    )


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "x = '\\d'\n", "x = 1\nreturn x\n"),
        ("tool", "#!/usr/bin/env python3\n", "#!/usr/bin/env python3\ndef f(:\n"),
        ("a.json", '\ufeff{"a": 1}', '{"a": 1,\n}'),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n"),
        ("a.yml", "a: !Ref b\n---\nc: 1\n", "a: 1\n b: 2\n"),
        ("a.sh", "ls !(a)\n", "true\nfi\n"),
        ("a.js", "const a = <b>{1}</b>;\n", "let a;\nlet b = (1;\n"),
        ("a.ts", "const a = <T>(b: T) => b;\n", "let a;\nlet = = 2;\n"),
    ],
)
def test_a_change_that_breaks_the_syntax_names_the_line(workspace, name, good, bad):
    def warning(before, after):
        return parse_warning(workspace / name, name, before and before.encode(), after.encode())

    assert "no longer parses" in warning(good, bad) and "Line 2: " in warning(good, bad)
    assert "does not parse" in warning(None, bad)
    assert warning(None, good) == warning(bad, bad + "\n") == ""
