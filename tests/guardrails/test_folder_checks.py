"""Sessions that are held to folders. No command here is run."""

import pytest

from chi.client.creation import SessionOptions, fork_session
from chi.client.folder_scope import FolderScope
from chi.config.load import load_config
from chi.core.errors import SessionError
from chi.guardrails.folder_checks import keep_in_folders
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox.choice import sandbox_mode
from tests.support.judge import Judge
from tests.support.model_server import call


@pytest.mark.parametrize(
    ("tool", "arguments", "asks"),
    [
        ("read", {"path": "a.txt"}, False),
        ("write", {"path": "new/b.txt"}, False),
        ("execute", {"command": "cat a.txt 2>/dev/null | env /usr/bin/sort >/dev/stderr"}, False),
        ("read", {"path": "../private.txt"}, True),
        ("read", {"path": "link"}, True),
        ("write", {"path": "../work2/b.txt"}, True),
        ("write", {"path": "~/.config/samagotchi/memories/a.md"}, True),
        ("execute", {"command": "cat link"}, True),
        ("execute", {"command": "echo x > ../new.txt"}, True),
        ("execute", {"command": "cd; ls"}, True),
        ("execute", {"command": "ls", "cwd": ".."}, True),
        ("send_note", {"session": "abc", "text": "x"}, True),
    ],
)
def test_what_leaves_the_folders_asks(workspace, tmp_path, tool, arguments, asks):
    (workspace / "a.txt").touch()
    (tmp_path / "private.txt").touch()
    (workspace / "link").symlink_to(tmp_path / "private.txt")
    action = Judge(workspace).action(tool, **arguments)
    votes = list(keep_in_folders(action, [str(workspace)], Sidecar("abc")))
    assert [vote.user_only for vote in votes] == ([True] if asks else [])


def test_forks_and_delegates_are_held_too_and_the_sandbox_is_on(chi, server, workspace):
    held = FolderScope([workspace], SessionOptions()).new(workspace, False, print)
    assert sandbox_mode(load_config(), held) == "auto"
    server.script = [call("delegate", task="Look"), "Done."]
    chi.say(held.id, "Go")
    (child,) = [one for one in chi.client.list(all_projects=True) if one.delegate]
    assert Sidecar(child.id).folders == fork_session(held).folders == [str(workspace)]


@pytest.mark.parametrize(
    ("started_with", "now", "why"),
    [
        ({}, {"read_only": True}, "is not read-only"),
        ({"sandbox": False}, {}, "is not held to the sandbox"),
        ({"approve": "edits"}, {"approve": "ask"}, "asks less"),
    ],
)
def test_a_looser_session_is_refused(chi, workspace, started_with, now, why):
    earlier = FolderScope([workspace], SessionOptions(**started_with))
    session = earlier.new(workspace, False, print).id
    assert earlier.session(session).id == session
    with pytest.raises(SessionError, match=why):
        FolderScope([workspace], SessionOptions(**now)).session(session)
