import json

import pytest

from tests.support.agent import Agent
from tests.support.undo import state

GUARD = """#!/bin/sh
event=$(cat); printf '%s\\n' "$event" >> events.jsonl
case $event in *'rm '*) echo 'use trash' >&2; exit 2;; esac
"""


def claude_style(command, matcher=""):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]


def answering(**reply):
    return f"echo '{json.dumps(reply)}'"


def test_a_claude_code_script_gets_its_event_and_vetoes_with_exit_2(chi, project):
    project.save("hooks/guard.sh", GUARD, 0o755)
    before = claude_style('"$CLAUDE_PROJECT_DIR"/hooks/guard.sh', "Bash|Edit")
    after = claude_style("echo 'line too long' >&2; exit 2", "Edit")
    project.trust(hooks={"PreToolUse": before, "PostToolUse": after})
    agent = Agent(chi)

    assert "use trash" in agent.run("rm README.md")
    edited = agent.use("edit", path="README.md", old_text="hello", new_text="bye")
    assert edited.endswith("[A hook says]\nline too long")
    agent.use("read", path="README.md")
    bash, edit = map(json.loads, (project.top / "events.jsonl").read_text().splitlines())
    assert (bash["hook_event_name"], bash["tool_name"]) == ("PreToolUse", "Bash")
    path = str(project.top / "README.md")
    assert edit["tool_input"] == {"file_path": path, "old_string": "hello", "new_string": "bye"}

    agent.use("edit", path="hooks/guard.sh", old_text="exit 2", new_text="exit 0")
    assert "changed since you trusted" in agent.asked("execute", command="rm README.md")["text"]


def test_json_answers_change_deny_and_add_context(chi):
    rewrite = answering(hookSpecificOutput={"updatedInput": {"command": "echo changed"}})
    deny = answering(
        hookSpecificOutput={"permissionDecision": "deny", "permissionDecisionReason": "no"}
    )
    chi.configure(
        hooks={
            "PreToolUse": [*claude_style(rewrite, "Bash"), *claude_style(deny, "Write")],
            "before_tool_call": [{"command": "exit 1"}],
            "after_tool_call": [{"command": "echo $MY_TOKEN", "matcher": "execute"}],
            "SessionStart": claude_style("echo on branch main", "startup"),
        }
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_TOKEN", "s3cr3t-value-0123456789")
        agent = Agent(chi)
        result = agent.run("echo original")

    assert result.startswith("stdout:\nchanged") and "[A hook says]" in result
    assert "s3cr3t" not in result and b"on branch main" in chi.server.requests[0].body
    assert "denied" in agent.use("write", path="a", content="x")


def test_a_refused_message_never_reaches_the_model_and_a_stop_hook_sends_it_back(chi):
    stop = "grep -q 'stop_hook_active\": *true' || { echo run the tests >&2; exit 2; }"
    submit = "! grep -q forbidden || { echo not that >&2; exit 2; }"
    chi.configure(hooks={"Stop": claude_style(stop), "UserPromptSubmit": claude_style(submit)})
    chi.server.script = ["first", "second"]
    session = chi.new()

    assert "not that" in chi.ask(session, "forbidden words").detail
    assert chi.say(session, "hi") == "second" and "run the tests" in chi.server.requests[-1].last
    assert not any(b"forbidden" in request.body for request in chi.server.requests)


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("hooks.after_tool_call", "[{command: ls}]", None),
        ("hooks.after_tool_call", "[{cmd: ls}]", "needs a `command` or a `path`"),
        ("hooks.PreCompact", "[{command: ls}]", "can't run at this event"),
        ("hooks.Stop", "[{hooks: [{type: prompt}]}]", "type: command"),
        ("hooks.PreToolUse", "[{command: ls, matcher: '('}]", "regular expression"),
        ("format", "ruff format", "must hold globs"),
    ],
)
def test_a_hook_that_would_never_run_is_refused(chi, key, value, problem):
    result = chi.here("config", "set", key, value)

    assert result.code == 1 and problem in result.err if problem else result.code == 0


@pytest.mark.usefixtures("sandboxed")
def test_only_the_users_own_scripts_run_outside_the_sandbox(chi, project):
    (own := chi.home / "own.sh").write_text("touch ~/by-user\n")
    project.save("tool.sh", "touch ~/by-project\n")
    chi.configure(hooks={"PostToolUse": [{"command": f"sh {own}"}, {"command": "sh tool.sh"}]})
    escapes = [{"command": "CHI_SANDBOX=off sh tool.sh"}]
    project.trust(hooks={"PostToolUse": escapes}, format={"*": "sh tool.sh"})

    Agent(chi).use("write", path="a", content="x")
    assert (chi.home / "by-user").exists() and not (chi.home / "by-project").exists()


def test_the_formatted_text_is_the_edit_for_the_model_the_diff_and_undo(chi, project):
    project.save("upper.sh", 'text=$(tr a-z A-Z < "$1"); echo "$text" > "$1"')
    project.trust(format={"*.{md,txt}": "sh upper.sh", "*.bad": "echo no good >&2; false"})
    agent, name = Agent(chi), "it's $(a).txt"

    assert "-one\n+ONE" in agent.use("write", path=name, content="one\n")
    assert agent.use("write", path=name, content="two\n").startswith("Written")
    assert "-ONE\\n+TWO\\n" in json.dumps(chi.saved(agent.id))
    assert "-ONE\\n+two" not in json.dumps(chi.saved(agent.id))
    agent.command("/undo")
    assert (project.top / name).read_text() == "ONE\n"
    assert "saved, but the formatter" in agent.use("write", path="x.bad", content="x")


def test_an_approval_shows_the_formatted_diff_and_leaves_no_trace(chi, project):
    project.save("upper.sh", 'text=$(tr a-z A-Z < "$1"); echo "$text" > "$1"')
    project.trust(format={"*.md": "sh upper.sh"})
    agent, before = Agent(chi, approve="ask"), state(project.top)
    edit = {"path": "README.md", "old_text": "hello", "new_text": "bye"}

    assert "-hello\n+BYE" in agent.asked("edit", **edit)["text"]
    assert state(project.top) == before
    (project.top / "README.md").write_text("hello\nmine\n")
    assert "nothing was changed" in agent.answer("Allow once")

    assert "+NEW" in agent.asked("write", path="docs/new.md", content="new\n")["text"]
    agent.answer("Allow once")
    assert (project.top / "docs/new.md").read_text() == "NEW\n"


def test_config_shows_what_a_trusted_project_sets(chi, project):
    project.save(".chi/config.yml", {"check": "make test"})
    untrusted = chi.here("config", "list")
    assert "make test" not in untrusted.out and "not trusted" in untrusted.err

    project.trust(check="make test", format={"*.py": "ruff format"})
    rows = [" ".join(row.split()) for row in chi.here("config", "list").out.splitlines()]
    assert {"check project make test", 'format."*.py" .chi/config.yml ruff format'} <= set(rows)
    assert chi.here("config", "get", "check").out == "make test\n"
