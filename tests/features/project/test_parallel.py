import subprocess

import pytest

from chi.workspace.worktrees import Worktree, open_worktree
from tests.support.agent import Agent, git, last_results
from tests.support.model_server import call


def test_a_worktree_is_kept_until_its_printed_commands_have_merged_it(chi, project):
    tree = project.top / ".chi/worktrees/fix"
    chi.server.script = [call("write", path="new.txt", content="x"), "done"]
    first = chi.run("--worktree", "fix", "-p", "go", "--non-interactive")
    assert (tree / "new.txt").exists() and git(project.top, "status", "--porcelain") == ""

    git(project.top, "config", "user.name", "t")
    git(project.top, "config", "user.email", "t@example.invalid")
    commands = next(line for line in first.err.splitlines() if "To merge" in line)
    subprocess.run(commands.rpartition(": ")[2], shell=True, cwd=project.top, check=True)
    assert (project.top / "new.txt").exists()
    session = first.err.split("Session: ")[1].split()[0]
    for _ in range(2):  # The second time, it has to be made anew.
        chi.server.script = [call("read", path="new.txt"), "done"]
        assert chi.run("--resume", session, "-p", "look", "--non-interactive").code == 0
        assert "x" in last_results(chi.server.requests[-1])[0] and not tree.exists()
    assert git(project.top, "branch") == "* main\n"


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ("mkdir __pycache__; touch __pycache__/a.pyc", False),
        ("touch .env", True),
        ("touch untracked", True),
        ("git commit --allow-empty -m work", True),
        ("git checkout --detach", True),
    ],
)
def test_a_worktree_goes_only_if_nothing_would_be_lost(project, change, stays):
    project.save(".git/info/exclude", ".env\n__pycache__/\n")
    git(project.top, "config", "user.name", "t")
    git(project.top, "config", "user.email", "t@example.invalid")
    folder = open_worktree(project.top, "w")
    subprocess.run(change, shell=True, cwd=folder, check=True, capture_output=True)

    Worktree.holding(folder).remove_if_merged()
    assert folder.exists() == stays


def test_a_worktree_needs_a_repository_and_a_plain_name(chi):
    assert "needs a git repository" in chi.here("send", "--new", "--worktree", "-m", "hi").err
    git(chi.workspace, "init")
    assert "name has up to" in chi.here("send", "--new", "--worktree", "../x", "-m", "hi").err
    assert "has none yet" in chi.here("send", "--new", "--worktree", "x", "-m", "hi").err


def test_a_delegates_report_says_how_to_merge_its_worktree(chi, project):
    write = call("write", path="new.txt", content="x")
    chi.server.script = [call("delegate", task="write", worktree=True), write, "written", "done"]
    chi.say(chi.new(), "go")

    assert "git merge chi/" in last_results(chi.server.requests[-1])[0]
    assert [path.parts[-4] for path in project.top.rglob("new.txt")] == [".chi"]


def test_a_second_session_in_the_same_tree_is_told_of_the_first_once(chi, project):
    first, second, apart = Agent(chi), Agent(chi), Agent(chi, worktree="")
    told = []
    for number, agent in enumerate((first, second, second, apart)):
        agent.use("write", path=f"{number}.txt", content="x")
        told.append(chi.server.requests[-1].body.decode().count(f"session {first.id[:8]} ("))

    assert told == [0, 1, 1, 0]
