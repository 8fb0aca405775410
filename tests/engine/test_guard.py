"""Guardrails through a worker. If a guard failed, a command here would touch only its own test."""

import json

import pytest

from tests.support.agent import Agent, git, last_results
from tests.support.model_server import run

TOUCH = {"id": "no-touch", "command": "^touch ", "verdict": "ask", "reason": "makes files"}
MKDIR = {"id": "no-mkdir", "command": "^mkdir ", "verdict": "ask", "reason": "makes folders"}


@pytest.fixture
def repo(chi, workspace):
    git(workspace, "init", "-q")
    git(workspace, "commit", "-q", "--allow-empty", "-m", "start")
    chi.configure(guardrails={"rules": [TOUCH, MKDIR]})
    return workspace


def test_default_rules_are_on_and_see_through_wrappers(agent, repo):
    question = agent.asked("execute", command="ls && env A=1 sh -c 'git reset --hard; echo >ran'")

    assert question["text"] == (
        "execute: ls && env A=1 sh -c 'git reset --hard; echo >ran'\n"
        f"in {repo}\n"
        "why: discards uncommitted changes (rule git-reset-hard, bundle guardrails)"
    )
    assert question["options"] == [
        "Allow once",
        "Allow this call for the session",
        "Allow this call in this repo",
        "Allow rule git-reset-hard in this repo",
        "Deny",
    ]
    result = agent.answer("Deny", text="keep my work")
    assert result.startswith("Error: The user declined this call") and "keep my work" in result
    agent.asked("execute", command="touch ran")
    assert agent.answer().startswith("Error: The user declined this call")
    assert agent.use("write", path=".git/hooks/note", content="x").startswith(
        "Error: denied by guardrail (rule git-hooks-write, bundle guardrails): "
        "a git hook runs later, unseen. The user was not asked."
    )
    assert not (repo / "ran").exists() and not (repo / ".git/hooks/note").exists()
    assert "exit: 0" in agent.command("!touch ran") and (repo / "ran").exists()


def test_each_scope_covers_what_it_says_and_no_more(agent, chi, repo, tmp_path):
    git(repo, "worktree", "add", "-q", tmp_path / "tree")
    sibling = Agent(chi, dir=tmp_path / "tree")
    ran = "exit: 0 (no output)"

    def asks(who, command, **more):
        rule = who.asked("execute", command=command, **more)["approval"]["rule"]
        who.answer("Deny")
        return rule

    def allow(command, option):
        agent.asked("execute", command=command)
        assert agent.answer(option) == ran

    allow("touch a b", "Allow once")
    allow("touch a b", "Allow this call for the session")
    assert agent.run("  touch  a\tb") == ran
    assert asks(agent, "touch a\nb") and asks(agent, "touch a b; touch c")
    assert asks(agent, "touch a b", cwd="..") and asks(sibling, "touch a b")

    allow("touch c", "Allow this call in this repo")
    assert sibling.run("touch c") == ran
    assert asks(sibling, "touch d")

    allow("touch d && mkdir -p e", "Allow rule no-touch in this repo")
    assert sibling.run("touch anything") == ran
    assert asks(agent, "touch d && mkdir -p e") == "no-mkdir"

    listing = agent.command("/guardrails")
    assert "model: mock — not small" in listing and "no-touch" in listing
    assert "git-rebase" in listing and "[off: only for mode strict]" in listing
    assert listing.endswith(
        "  1. execute: touch a b (rule no-touch) for this session\n"
        f"  2. execute: touch c (rule no-touch) in {repo}\n"
        f"  3. rule no-touch in {repo}"
    )
    assert agent.command("/guardrails revoke 9").startswith("failed: no approval 9")
    assert agent.command("/guardrails revoke 3") == f"revoked: rule no-touch in {repo}"
    assert asks(sibling, "touch anything")

    chi.configure(guardrails={"rules": [TOUCH | {"verdict": "deny"}]})
    assert agent.run("touch c").startswith("Error: denied by guardrail (rule no-touch, config)")


def test_a_corrupt_approvals_file_is_set_aside(agent, chi, repo):
    folder = chi.state_dir / "guardrails"
    folder.mkdir(parents=True)
    (folder / "approvals.json").write_text("[{")

    agent.asked("execute", command="touch a")
    agent.answer("Allow this call in this repo")

    assert next(folder.glob("approvals.json.corrupt-*")).read_text() == "[{"
    assert json.loads((folder / "approvals.json").read_text())[0]["call"] == "touch a"


def test_core_checks_hold_even_with_rules_off(agent, chi, repo):
    chi.configure(guardrails={"enabled": False}, sandbox=False)
    config = chi.config_dir / "config.yml"
    (repo / "link").symlink_to(config)

    assert agent.run("touch a") == "exit: 0 (no output)"
    question = agent.asked("edit", path="link", old_text="enabled: false", new_text="mode: \x1bx")
    assert question["approval"]["rule"] == "chi-config"
    assert question["approval"]["scopes"] == ["once", "session"]
    assert question["text"].count("\n-  enabled: false\n+  mode: \\x1bx") == 1
    agent.answer("Deny")
    assert "enabled: false" in config.read_text()
    assert "not found" in agent.use("edit", path="link", old_text="absent", new_text="")
    hook = agent.asked("write", path=str(chi.config_dir / "hooks/a.py"), content="")
    assert hook["approval"]["rule"] == "chi-hooks" and agent.answer("Deny")
    for folder in ("guardrails", "context"):
        path = chi.state_dir / folder / "x"
        assert "denied by guardrail" in agent.use("write", path=str(path), content="[]")
        assert not path.exists()


def test_a_malformed_rule_denies_everything_until_it_is_fixed(agent, chi, repo):
    (repo / "a").write_text("text")
    assert agent.use("read", path="a") == "1\ttext"

    chi.configure(guardrails={"rules": [TOUCH | {"command": "("}]})

    assert "rule no-touch: `command` is not a valid regular" in agent.use("read", path="a")
    assert "every call is denied: config.yml" in agent.command("/guardrails")
    chi.configure(guardrails={"rules": []})
    assert agent.use("read", path="a") == "1\ttext"


def test_a_program_may_deny_and_at_most_allow_once(agent, chi, repo):
    def answer(question, option):
        return chi.run("answer", agent.id, "--question", question["id"], "--option", option)

    question = agent.asked("execute", command="touch a")
    refused = answer(question, "Allow once")
    assert refused.code == 1 and "may only deny" in refused.err
    chi.configure(guardrails={"parent_approvals": "once"})
    assert answer(question, "2").code == 1 and not (repo / "a").exists()
    assert answer(question, "Allow once").code == 0 and (repo / "a").exists()

    question = agent.asked("execute", command="touch ~/.config/samagotchi/config.yml")
    assert question["approval"]["rule"] == "shell-touches-chi"
    assert "only the user can allow" in answer(question, "Allow once").err
    assert answer(question, "Deny").out == "done\n"


def test_with_nobody_to_ask_a_call_is_denied_and_reported(chi, repo):
    chi.server.script = [run("touch a"), "done"]

    result = chi.run("-p", "go", "--non-interactive")

    assert "makes files" in result.err and not (repo / "a").exists()
    assert "nobody is there" in last_results(chi.server.requests[-1])[0]


def test_read_only_mode(agent, chi, workspace):
    chi.configure(sandbox={"enabled": False})
    (workspace / "a").write_text("old")
    agent.id = chi.run("send", "--new", "--read-only", "--wait", "--format=json", "-m", "hi").json[
        "session_id"
    ]
    chi.kill(agent.id)

    for name, arguments in (
        ("write", {"path": "a", "content": "new"}),
        ("edit", {"path": "a", "old_text": "old", "new_text": "new"}),
        ("memory_write", {"name": "a", "scope": "project", "content": "new"}),
    ):
        assert "this session is read-only" in agent.use(name, **arguments)
    assert agent.run("cat a | wc -c | tr -d ' '") == "stdout:\n3\nexit: 0"
    for name in ("execute", "task_create"):
        assert agent.asked(name, command="cat a >b")["approval"]["rule"] == "read-only"
        agent.answer("Deny")
    assert [path.name for path in workspace.iterdir()] == ["a"]

    assert agent.command("/read-only").startswith("read-only is on")
    assert agent.command("/read-only maybe") == "failed: usage: /read-only [on|off]"
    assert agent.command("/read-only off") == "read-only is off"
    agent.use("read", path="a")
    assert agent.use("write", path="a", content="new") == "Written 3 bytes to a"
