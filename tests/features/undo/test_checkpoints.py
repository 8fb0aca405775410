"""What commands do, taken back: in process where a worker adds nothing."""

import os
import stat
import subprocess
import time

import pytest

from chi.client import changes
from chi.core import paths
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import FileChange, turn_starts
from chi.workspace.checkpoints import pruning, restoring
from chi.workspace.checkpoints.history import History
from chi.workspace.checkpoints.snapshot import Limits, TooWideError
from chi.workspace.checkpoints.spans import Span
from tests.support.agent import Agent, git
from tests.support.harness import eventually
from tests.support.model_server import run

LIMITS = Limits(100_000, 1_000_000)
START = r"""mkdir -p d/e empty; printf 'a\r\n\377' >a; echo b >d/b; echo c >d/e/c; ln -s a link
echo s >secret; chmod 600 secret; echo n >"$(printf 'odd\n\376')"; echo '* text' >.gitattributes"""


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def state(folder):
    def describe(path):
        mode = path.lstat().st_mode
        return mode, os.readlink(path) if stat.S_ISLNK(
            mode
        ) else path.is_file() and path.read_bytes()

    walked = os.walk(folder)
    found = (folder / parent / name for parent, *names in walked for some in names for name in some)
    return {path: describe(path) for path in found}


def turn(workspace, script, key="t", limits=LIMITS):
    folder = Sidecar("s").path / "changes" / key
    folder.mkdir(parents=True)
    span = Span.begin(workspace, "s", [folder], limits)
    sh(workspace, script)
    span.until_now(limits)
    span.save()
    return folder


def move(folder, *, back):
    with History([folder], LIMITS) as history:
        todo = [change.reversed() if back else change for change in history.changes]
        assert restoring.conflicts(todo) == restoring.restore(todo) == []
        return history


@pytest.mark.parametrize(
    "script",
    [
        "echo B >d/b; sed -i s/c/C/ d/e/c",
        "touch -r d/b time; echo B >d/b; touch -r time d/b",
        "rm -r ./*",
        "mv d moved; mv a d",
        "chmod 755 a secret; chmod 700 d; chmod 555 d/e",
        "rm link; ln -s d link; rm a; ln -s secret a",
        "mv d other; ln -s other d",
        "rm link a; mkdir link a; echo x >link/x; mkdir -p new/empty",
    ],
)
def test_a_command_is_undone_and_redone_byte_for_byte(workspace, script):
    sh(workspace, START)
    before = state(workspace)
    time.sleep(0.06)  # So that stamps are trusted.
    folder = turn(workspace, script)
    after = state(workspace)
    assert after != before

    move(folder, back=True)
    assert state(workspace) == before
    move(folder, back=False)
    assert state(workspace) == after


def test_gits_own_files_and_what_is_left_out_are_never_touched(workspace):
    sh(workspace, "echo .env >.gitignore; echo k >.env; echo a >a; git init -q; git init -q nested")
    git(workspace, "add", "a")
    own = state(workspace / ".git")
    script = "rm .gitignore; echo b >a; echo n >nested/n; head -c 100001 /dev/zero >big"

    history = move(turn(workspace, script), back=True)

    assert history.left_out == {workspace / ".env": "ignored", workspace / "big": "over 0.1 MB"}
    assert (workspace / ".env").exists() and not (workspace / "nested/n").exists()
    assert state(workspace / ".git") == own


def test_several_processes_find_a_change_in_any_share(workspace, monkeypatch):
    monkeypatch.setattr("chi.workspace.checkpoints.stamps._ENTRIES_PER_PROCESS", 1)
    sh(workspace, "for n in 1 2 3 4; do mkdir $n; echo a >$n/f; done")
    time.sleep(0.06)
    history = move(turn(workspace, "echo b >2/f; echo b >3/f"), back=True)
    assert [change.path.parent.name for change in history.changes] == ["2", "3"]


def test_the_home_folder_gets_no_checkpoint(home):
    with pytest.raises(TooWideError, match="home folder"):
        turn(home, "true")


def test_the_store_is_pruned_oldest_first(workspace):
    old, recent = (Sidecar("s").path / f"changes/{key}/a.change" for key in ("old", "recent"))
    for record in (old, recent):
        FileChange(workspace / "a", None, b"a").save(record)
    os.utime(old, (1, 1))
    folders = [turn(workspace, "head -c 90000 /dev/urandom >a", str(at)) for at in range(8)]
    assert pruning.used_bytes() > 700_000

    pruning.prune(400_000, folders[-1:])

    assert pruning.used_bytes() <= 400_000
    assert recent.exists() and not old.exists()
    assert move(folders[0], back=True).pruned and move(folders[-1], back=True).changes


def say(agent, prompt, script):
    agent.chi.server.script = [run(script), "done"]
    agent.chi.say(agent.id, prompt)


def test_rewinding_the_files_the_chat_or_both(agent, workspace):
    file, sidecar = workspace / "a", Sidecar(agent.id)
    say(agent, "look", "ls")
    assert not (paths.state_dir() / "checkpoints").exists()
    for number in (2, 3, 4):
        say(agent, f"make {number}", f"echo {number} >a")
    assert agent.command("/diff all") == "--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+4"
    assert changes.changes(sidecar, 3)["files"][0]["status"] == "changed"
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
    say(agent, "over mine", "echo 5 >a; echo b >b")
    assert "a changed since turn 2" in agent.command("/rewind 2")
    assert "left alone: a (changed since)" in agent.command("/rewind 2 --skip-changed")
    assert os.listdir(workspace) == ["a"]


def test_the_next_owner_finishes_a_restore(agent, chi, workspace):
    say(agent, "make", "echo a >a; echo b >b; echo c >c")
    chi.kill(agent.id)
    session = OwnedSession(Sidecar(agent.id))
    session.keep("restoring", {"back": True, "turns": list(turn_starts(session.messages))})
    session.close()
    sh(workspace, "rm c; echo mine >a; touch .b.0000.chi-tmp")

    assert agent.command("/diff") == "no turn yet"
    assert os.listdir(workspace) == ["a"]


def test_a_killed_turn_is_undone_but_not_a_later_edit(agent, chi, workspace):
    chi.server.script = [run("echo a >a"), run("git push")]
    assert chi.ask(agent.id, "go").status == "question"
    chi.kill(agent.id)
    time.sleep(0.02)
    (workspace / "mine").touch()

    agent.command("/undo")
    assert os.listdir(workspace) == ["mine"]


def test_a_key_stays_out_of_diffs_and_task_logs(chi, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "k3y" * 12)
    (workspace / ".env").write_text(f"{'x' * 980}={key}\n")
    agent = Agent(chi)
    agent.run("echo more >>.env")
    assert "+more" in (diff := agent.command("/diff")) and "sk-k3y" not in diff

    task = agent.use("task_create", command="head -c 990 .env; sleep 0.1; tail -c +991 .env")
    agent.use("task_wait", task_id=task.split()[1])
    (log,) = paths.tasks_dir(workspace).glob("*/output.log")
    assert eventually(log.read_text).endswith("=[key hidden]\nmore\n")
