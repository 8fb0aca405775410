import os

from tests.support.agent import Agent
from tests.support.model_server import call, run


def turn(agent, prompt, *steps):
    agent.chi.server.script = [*steps, f"did {prompt}"]
    agent.chi.say(agent.id, prompt)


def files(folder):
    return {
        str(at.relative_to(folder)): at.read_bytes() for at in folder.rglob("*") if at.is_file()
    }


def test_turns_are_taken_back_and_brought_back_across_a_restart(chi, workspace):
    agent = Agent(chi)
    (workspace / "a").write_bytes(b"one\r\n")
    assert agent.command("/undo") == "failed: nothing to undo"
    turn(agent, "first", call("edit", path="a", old_text="one", new_text="two"))
    after_first = files(workspace), chi.saved(agent.id)["messages"]
    turn(
        agent,
        "second",
        call("write", path="a", content="three\n"),
        call("write", path="a", content="four\n"),
        call("write", path="new/deep/b", content="b\n"),
        run("chmod +x new/deep/b; echo kept >by-shell"),
    )
    after_second = files(workspace), chi.saved(agent.id)["messages"]
    assert agent.command("/diff") == (
        "--- a\n+++ a\n@@ -1 +1 @@\n-two\n+four\n"
        "--- /dev/null\n+++ by-shell\n@@ -0,0 +1 @@\n+kept\n"
        "--- /dev/null\n+++ new/deep/b\n@@ -0,0 +1 @@\n+b"
    )
    chi.kill(agent.id)

    assert agent.command("/undo") == (
        "undid: second\n  restored a\n  removed by-shell\n  removed new/deep/b\n"
        "/redo brings the turn back"
    )
    assert sorted(os.listdir(workspace)) == ["a"]
    assert chi.saved(agent.id)["messages"] == after_first[1]
    assert agent.command("/diff").endswith("-one\n+two")
    agent.command("/undo")
    assert (workspace / "a").read_bytes() == b"one\r\n"
    assert len(chi.saved(agent.id)["messages"]) == 1
    chi.kill(agent.id)

    assert agent.command("/redo") == "redid: first\n  wrote a"
    agent.command("/redo")
    assert (files(workspace), chi.saved(agent.id)["messages"]) == after_second
    assert os.access(workspace / "new/deep/b", os.X_OK)
    assert agent.command("/redo") == "failed: nothing to redo"

    agent.command("/undo")
    turn(agent, "third")
    prompts = [one["content"] for one in chi.server.requests[-1].messages if one["role"] == "user"]
    assert prompts == ["first", "third"]
    assert agent.command("/redo") == "failed: nothing to redo"
    assert agent.command("/diff") == "the last turn changed no file"


def test_a_file_changed_since_is_never_overwritten(chi, workspace):
    agent = Agent(chi)
    turn(agent, "make", call("write", path="a", content="a"), call("write", path="b", content="b"))
    (workspace / "b").write_text("mine")
    chi.run("note", "-m", "from outside", agent.id)

    assert agent.command("/undo").startswith("failed: nothing was done: b changed since the turn")
    assert files(workspace) == {"a": b"a", "b": b"mine"}

    assert "its files stay as they are" in agent.command("/undo --keep-files")
    assert files(workspace) == {"a": b"a", "b": b"mine"}
    assert [one.get("kind") for one in chi.saved(agent.id)["messages"]] == [None, "note"]

    agent.command("/redo")
    (workspace / "b").write_text("b")
    agent.command("/undo")
    (workspace / "a").write_text("mine")
    assert agent.command("/redo").startswith("failed: nothing was done: a changed since /undo")
    assert files(workspace) == {"a": b"mine"}


def test_a_fork_says_that_it_cannot_restore_its_parents_files(chi, workspace):
    agent = Agent(chi)
    turn(agent, "make", call("write", path="a", content="a"))
    agent.id = chi.client.fork(agent.id)

    assert "has no record of their changes" in agent.command("/undo")
    assert files(workspace) == {"a": b"a"}
