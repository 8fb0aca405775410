"""Where /undo can't help, chi asks first and says so afterwards."""

import shutil

import pytest

from chi.sessions import inbox
from chi.sessions.sidecar import Sidecar
from tests.features.test_sandbox_sessions import ABSENT, confined
from tests.support.agent import Agent
from tests.support.harness import end_workers
from tests.support.model_server import run
from tests.support.plugins import install_plugin

FULL_DISK = """
import shutil

def register(chi):
    usage = shutil.disk_usage("/")
    shutil.disk_usage = lambda path: usage._replace(free=1000)
"""

NO_WATCHING = """
from chi.workspace.kernel import file_calls

def register(chi):
    file_calls.available = lambda: False
"""


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_task_is_asked_about_where_its_writes_cannot_be_watched(chi, tmp_path):
    install_plugin(tmp_path, "unwatched", NO_WATCHING)
    agent = confined(chi)
    assert agent.run("touch a") == "exit: 0 (no output)"
    assert agent.asked("task_create", command="rm a")["approval"]["rule"] == "unwatched-task"


def test_a_command_in_the_home_folder_is_asked_about(chi, home):
    chi.configure(guardrails={"enabled": False})  # That switches off the rules, and no more.
    (home / "Documents").mkdir()
    agent = Agent(chi, dir=home)
    assert "Documents" in agent.run("ls")

    question = agent.asked("execute", command="rm -r Documents")
    assert question["approval"]["reason"].endswith("taken of ~: it is the home folder")
    agent.answer("Allow once")

    assert agent.command("/diff").startswith("failed: can't show the changes of `rm -r Documents`")
    undone = chi.run("send", "--wait", "-m", "/undo", agent.id)
    assert undone.code == 1 and "can't take back `rm -r Documents`" in undone.err
    agent.use("write", path="note", content="x")
    assert "removed note" in agent.command("/undo")


def test_a_command_is_asked_about_without_a_sandbox(chi, workspace):
    chi.configure(sandbox={"level": ABSENT})
    agent = Agent(chi)
    assert agent.asked("execute", command="touch a")["approval"]["rule"] == "no-sandbox"
    agent.answer("Deny")
    assert agent.run("ls").startswith("exit: 0")

    chi.configure(sandbox={"enabled": False})
    agent.run("touch a")
    assert (workspace / "a").exists()


def test_deleting_a_file_with_no_copy_is_asked_about(chi, workspace):
    chi.configure(checkpoints={"max_store_mb": 1}, guardrails={"enabled": False})
    (workspace / "big").write_bytes(bytes(600_000))
    agent = Agent(chi)
    question = agent.asked("execute", command="rm big")
    assert question["approval"]["reason"] == "/undo could not bring back big (over 0.5 MB)"
    agent.answer("Deny")
    assert (workspace / "big").exists() and agent.command("/diff").endswith("changed no file")

    agent.run("python3 -c \"import os; os.remove('b' + 'ig')\"")
    assert "lost, with no copy to restore: big" in agent.command("/undo --all")


def test_a_checkpoint_that_would_fill_the_disk_is_not_taken(chi, workspace, tmp_path):
    install_plugin(tmp_path, "full", FULL_DISK)
    (workspace / "a").write_bytes(bytes(2000))
    agent = Agent(chi)
    assert agent.asked("execute", command="rm a")["approval"]["reason"].endswith(" is full")
    agent.answer("Allow once")
    assert agent.command("/undo").startswith("failed: undid only in part")


def test_a_damaged_call_log_is_named_and_set_aside(agent, chi, workspace):
    agent.run("echo a >a")
    with (chi.state_dir / "checkpoints/calls.sqlite").open("r+b") as log:
        log.write(bytes(40_000))

    assert "is a damaged checkpoint store" in chi.here("self", "--check").out
    assert "can't take back `echo a >a`: there is no record" in agent.command("/undo")
    agent.run("echo b >b")
    assert "removed b" in agent.command("/undo")


def test_what_a_scratch_session_or_a_batch_removes_can_be_restored(chi, workspace):
    for text, command in (
        ("one", ("scratch", "--non-interactive", "-p", "go")),
        ("two", ("map", "--tools", "execute", "-m", "go", "keep.txt")),
    ):
        (workspace / "keep.txt").write_text(text)
        chi.server.script = [run("rm keep.txt"), "done"]
        assert chi.run(*command).code == 0 and not (workspace / "keep.txt").exists()

    assert " 2   now  3 bytes, replaced by execute in " in chi.here("restore", "keep.txt").out
    assert chi.here("restore", "keep.txt", "2").out == "restored keep.txt\n"
    assert chi.here("restore", "keep.txt", "1", "--to", "copy").code == 0
    assert [(workspace / name).read_text() for name in ("keep.txt", "copy")] == ["one", "two"]
    assert chi.here("restore", "keep.txt", "9").code == 2
    assert "no earlier version of other is kept" in chi.here("restore", "other").err


def test_undo_after_the_checkpoints_were_deleted_says_so(agent, chi, home):
    agent.use("write", path="a", content="a")
    end_workers(home)
    shutil.rmtree(chi.state_dir / "checkpoints")
    assert "can't take back write a" in agent.command("/undo")


def test_queued_messages_keep_their_order_when_the_clock_goes_back(chi, monkeypatch):
    sidecar = Sidecar(chi.new())
    first = inbox.put_input(sidecar, inbox.Input("first"))
    monkeypatch.setattr(inbox, "queue_stamp", lambda: "2" + "0" * 22)
    later = [inbox.put_input(sidecar, inbox.Input(text)) for text in ("second", "third")]
    assert inbox.input_files(sidecar) == [first, *later]


def test_a_mistyped_switch_leaves_checkpoints_on(chi, workspace):
    chi.configure(checkpoints={"enabled": "ture"})
    (workspace / "a").write_text("kept")
    agent = Agent(chi)
    agent.run("rm a")
    assert "restored a" in agent.command("/undo")


@pytest.mark.parametrize("prefix", ["CHI_SANDBOX=off ", ""])
def test_undo_does_not_claim_what_a_command_did_outside_the_sandbox(chi, home, workspace, prefix):
    if not prefix:
        chi.configure(sandbox={"level": ABSENT})
    agent = Agent(chi)
    agent.asked("execute", command=f"{prefix}touch a ~/outside")
    agent.answer("Allow once")

    said = agent.command("/undo")
    assert "undid only in part" in said and "outside the work tree is not known" in said
    assert (home / "outside").exists() and not (workspace / "a").exists()
