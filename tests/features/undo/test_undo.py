import os
from contextlib import closing

from chi.client import changes
from chi.core import paths
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import turn_starts
from tests.support.agent import Agent, answer_as_person
from tests.support.harness import CHI, eventually
from tests.support.model_server import call, run
from tests.support.terminal import Terminal
from tests.support.undo import sh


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
    assert agent.command("/redo").startswith("failed: nothing to redo; /branches has")
    assert agent.command("/diff") == "the last turn changed no file"

    assert agent.command("/branches") == "1  1 turn: second\n/branches N opens one as a fork"
    agent.id = agent.command("/branches 1").split()[0]
    agent.command("/redo")
    assert (files(workspace), chi.saved(agent.id)["messages"]) == after_second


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


def test_a_fork_takes_back_a_turn_from_before_it(agent, chi, workspace):
    turn(agent, "make", call("write", path="a", content="a"), run("echo b >b"))
    agent.id = chi.client.fork(agent.id)

    assert "removed a\n  removed b" in agent.command("/rewind 1 both")
    assert files(workspace) == {}


def test_rewinding_the_files_the_chat_or_both(agent, workspace):
    file, sidecar = workspace / "a", Sidecar(agent.id)
    turn(agent, "look", run("ls"))
    assert not (paths.state_dir() / "checkpoints").exists()
    for number in (2, 3, 4):
        turn(agent, f"make {number}", run(f"echo {number} >a"))
    assert agent.command("/diff all") == "--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+4"
    assert changes.changes(sidecar, 3)["files"][0]["status"] == "changed"
    assert changes.undo_preview(sidecar)["files"] == [{"path": "a", "action": "restore"}]
    assert changes.undo_preview(sidecar, 1)["files"] == [{"path": "a", "action": "remove"}]
    assert "turn 3: make 3" in agent.command("/rewind")
    assert "no turn 5" in agent.command("/rewind 5")

    agent.command("/rewind 3 files")
    assert (file.read_text(), len(changes.turns(sidecar))) == ("2\n", 4)
    agent.command("/redo")
    agent.command("/rewind 2")
    assert (file.exists(), len(changes.turns(sidecar))) == (False, 1)
    for _ in range(3):
        agent.command("/redo")
    agent.command("/rewind 4 chat")
    assert (file.read_text(), len(changes.turns(sidecar))) == ("4\n", 3)

    file.write_text("mine")
    turn(agent, "over mine", run("echo 5 >a; echo b >b"))
    assert "a changed since turn 2" in agent.command("/rewind 2")
    assert "left as it is: a (changed since)" in agent.command("/rewind 2 --skip-changed")
    assert files(workspace) == {"a": b"mine"}


def test_what_others_write_while_a_turn_waits_stays(agent, chi, workspace):
    chi.server.script = [run("echo a >a"), run("git push")]
    sent = chi.client.send(agent.id, "go")
    question = chi.client.wait(sent, timeout=60).question
    (workspace / "mine").write_text("mine")
    Agent(chi).run("echo theirs >theirs")
    chi.server.script = [run("echo b >b"), "done"]
    answer_as_person(agent.id, question["id"], "Deny")
    chi.client.wait(sent, timeout=60)

    assert "removed a\n  removed b\n/redo" in agent.command("/undo")
    assert sorted(files(workspace)) == ["mine", "theirs"]


def test_a_script_is_told_of_what_chi_cannot_attribute(chi, workspace):
    agent = Agent(chi, sandbox=False)
    turn(agent, "slow", run("x=$(echo a); echo a >$x"))
    assert agent.command("/diff").endswith("someone else may have changed: a")
    assert "left, as someone else may have changed it: a" in agent.command("/undo")
    agent.command("/redo")
    assert "removed a" in agent.command("/undo --all")


def test_a_programs_changes_are_told_from_the_users(agent, workspace):
    wait = "until test -e mine; do sleep 0.02; done"
    sent = agent.start(("execute", {"command": f"x=$(echo a); echo a >$x; {wait}"}))
    eventually((workspace / "a").exists)
    (workspace / "mine").touch()
    agent.finish(sent)
    assert "removed a\n  left, as someone else may have changed it: mine" in agent.command("/undo")


def test_what_a_task_replaces_is_undone_in_its_turn_and_kept_after_it(agent, chi, workspace):
    sh(workspace, "echo a >a; echo b >b")
    agent.use("task_create", command="until test -e go; do sleep 0.02; done; rm b c")
    sh(workspace, "echo after the last checkpoint >c; touch go")
    eventually(lambda: not (workspace / "c").exists())
    for name in "bc":
        assert chi.here("restore", name, "1").out == f"restored {name}\n"
    assert (workspace / "c").read_text() == "after the last checkpoint\n"

    wait = run("while test -e a; do sleep 0.02; done")
    turn(agent, "remove", call("task_create", command="rm a"), wait)
    assert "restored a" in agent.command("/undo")


def test_the_next_owner_finishes_a_restore(agent, chi, workspace):
    turn(agent, "make", run("echo a >a; echo b >b; echo c >c"))
    chi.kill(agent.id)
    session = OwnedSession(Sidecar(agent.id))
    session.keep("restoring", {"back": True, "turns": list(turn_starts(session.messages))})
    session.close()
    sh(workspace, "rm c; echo mine >a")

    assert agent.command("/diff") == "no turn yet"
    assert os.listdir(workspace) == ["a"]


def test_a_call_that_was_killed_is_undone_but_not_a_later_edit(agent, chi, workspace):
    (workspace / "a").write_text("a")
    agent.start(("execute", {"command": "rm a; python3 -c ''; sleep 2"}))
    eventually(lambda: not (workspace / "a").exists())
    chi.kill(agent.id)
    (workspace / "mine").touch()

    agent.command("/undo")
    assert sorted(os.listdir(workspace)) == ["a", "mine"]


def test_a_secret_stays_out_of_diffs_and_task_logs(chi, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "k3y" * 12)
    (workspace / ".env").write_text(f"{'x' * 980}={key}\nPAY_KEY=earlier-0123456789\n")
    agent = Agent(chi)
    agent.run("sed -i 2d .env; echo more >>.env")
    for diff in (agent.command("/diff"), str(changes.changes(Sidecar(agent.id)))):
        assert "+more" in diff and "sk-k3y" not in diff and "earlier-0" not in diff

    task = agent.use("task_create", command="head -c 990 .env; sleep 0.1; tail -c +991 .env")
    agent.use("task_wait", task_id=task.split()[1])
    (log,) = paths.tasks_dir(workspace).glob("*/output.log")
    assert eventually(log.read_text).endswith("=[key hidden]\nmore\n")


def test_a_memory_is_taken_back_with_its_index_line(agent, chi):
    agent.use("memory_write", name="style", scope="system", content="Short.")
    agent.command("/undo")
    memories = chi.config_dir / "memories"
    assert not (memories / "style.md").exists()
    assert "style" not in (memories / "index.md").read_text()


def test_a_person_is_asked_about_what_chi_cannot_attribute(chi, workspace):
    agent = Agent(chi, sandbox=False)
    turn(agent, "slow", run("x=$(echo a); echo a >$x"))
    with closing(Terminal([CHI, "--resume", agent.id], cwd=workspace)) as screen:
        screen.sees("did slow")
        screen.send("/undo")
        screen.sees("Take them back too")
        screen.send("2")
        screen.sees("removed a")


def test_a_failed_attempt_is_put_back_and_can_be_brought_back(chi, workspace):
    sh(workspace, "echo old >a; echo data >data")
    agent = Agent(chi, check="rm -f data; false", attempts=1)
    chi.server.script = [run("echo new >a"), "done"]
    assert chi.ask(agent.id, "mend it").status == "failed"
    assert files(workspace) == {"a": b"old\n", "data": b"data\n"}

    assert "wrote a" in agent.command("/redo attempt")
    assert files(workspace) == {"a": b"new\n"}
    agent.command("/undo")
    assert files(workspace) == {"a": b"old\n", "data": b"data\n"}
