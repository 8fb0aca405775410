import json

import pytest

from tests.support.agent import Agent, git, last_results
from tests.support.model_server import Reply, call, run


def tool_names(request):
    return [tool["function"]["name"] for tool in request.json["tools"]]


def test_a_folders_instructions_come_with_its_first_result_and_again_after_undo(chi, project):
    project.save("pkg/AGENTS.md", "Use tabs in pkg.")
    project.save("pkg/deep/a.py", "x = 1\n")
    (chi.home / ".netrc").write_text("private words")
    project.save("other/b.py", "")
    (project.top / "other/AGENTS.md").symlink_to(chi.home / ".netrc")
    agent = Agent(chi)

    assert "tabs" not in agent.use("read", path="README.md")
    assert "Use tabs" in agent.use("edit", path="pkg/deep/a.py", old_text="1", new_text="2")
    agent.command("/undo")
    assert "Use tabs" in agent.run("cat pkg/deep/a.py")
    assert "tabs" not in agent.use("read", path="pkg/deep/a.py")
    assert "private words" not in agent.use("read", path="other/b.py")


def test_claude_codes_files_and_their_imports_are_read(chi, project):
    project.save("CLAUDE.md", "See @docs/a.md. Not `@no.md`, me@no.md or\n```\n@no.md\n```\n@.env")
    project.save("docs/a.md", "text a @b.md")
    project.save("docs/b.md", "text b @a.md")
    project.save(".claude/CLAUDE.md", "text c")
    project.save("CLAUDE.local.md", "text d")
    project.save("no.md", "text never")
    project.save(".env", "text secret")

    prompt = chi.here("prompt")
    assert [line[5] for line in prompt.out.splitlines() if line.startswith("text ")] == list("abcd")
    assert ".env left out" in prompt.err


def test_a_long_turn_gets_a_checklist_with_no_change_to_the_prompt_or_tools(chi, server):
    steps = [run(f"echo {number}") for number in range(8)]
    plan = call("more_tools", name="plan", arguments={"steps": ["One", "Two"]})
    server.script = [*steps, plan, call("plan", done=1), "paused"]
    session = chi.new()
    chi.say(session, "go")

    assert ["checklist" in request.last for request in server.requests].index(True) == 8
    assert chi.say(session, "/plan show") == "1. One (done)\n2. Two"
    heads = {json.dumps([each.messages[0], each.json["tools"]]) for each in server.requests}
    assert len(heads) == 1 and "plan" not in tool_names(server.requests[0])
    chi.kill(session)
    git(chi.workspace, "init")
    chi.say(session, "go on")
    assert "1. One (done)" in server.requests[-1].last


@pytest.mark.usefixtures("sandboxed")
def test_plan_mode_runs_commands_as_read_only_mode_does(chi, server):
    lines = ("python3 -c 'print(6 * 7)'", "touch made", "CHI_SANDBOX=off touch made")
    server.script = [Reply(tools=[("execute", {"command": line}) for line in lines]), "Hm."]
    agent = Agent(chi)
    chi.say(agent.id, "/plan look")

    computed, touched, escaped = last_results(server.requests[1])
    assert "42" in computed and "read-only" in touched.lower() and "plan mode" in escaped
    assert not (chi.workspace / "made").exists()
    agent.command("/plan off")
    assert agent.run("touch made").startswith("exit: 0")


def test_a_read_only_session_is_offered_no_tool_that_writes(chi, server):
    session = chi.new(read_only=True)
    chi.say(session, "hi")
    chi.say(session, "/read-only off")
    chi.say(session, "hi")

    limited, whole = map(tool_names, server.requests)
    assert set(whole) - set(limited) == {"write", "edit", "memory_write"}
    assert b", bash. Today" in server.requests[0].body


def test_compaction_keeps_the_ticket_and_the_skill_and_drops_stale_usage(chi, project, server):
    chi.configure(context={"window_tokens": 16_000})
    ticket = project.save("ticket.txt", "PAY-7: refunds must round half to even. " * 3).read_text()
    project.save(".claude/skills/release/SKILL.md", "Always tag the release. " * 40)
    for number in range(8):
        project.save(f"{number}.txt", f"line of file {number}\n" * 450)
    reads = [call("read", path=f"{number}.txt") for number in range(8)]
    server.script = [
        call("read", path="ticket.txt"),
        call("memory_read", name="release"),
        *reads,
        "ok",
    ]
    chi.say(chi.new(), "go")

    after = next(each for each in server.requests if b"dropped to save room" in each.body)
    assert b"Little room" not in after.body
    for request in (after, server.requests[-1]):
        assert ticket.encode() in request.body
        assert request.body.count(b"Always tag the release. " * 39) == 1


def test_a_summary_that_is_a_call_is_asked_for_again_and_the_changes_are_named(chi, server):
    chi.configure(context={"window_tokens": 8000})
    writes = [call("write", path=f"f{number}.txt", content="word " * 900) for number in range(7)]
    summaries = []

    def reply(request):
        if "<conversation>" not in request.last:
            return writes.pop(0) if writes else "done"
        summaries.append(request)
        return call("read", path="x") if len(summaries) == 1 else "The notes."

    server.script = reply
    chi.say(chi.new(), "go")

    body = server.requests[-1].body.decode()
    assert "no tools here" in summaries[1].last and "The notes." in body
    assert "changed since the last prompt: f0.txt" in body


def test_the_work_so_far_outlives_a_compaction_and_a_resume_names_the_new_branch(chi, project):
    agent = Agent(chi)
    agent.use("write", path="new.txt", content="word " * 3000)
    chi.server.script = ["A summary."]
    assert "compacted" in agent.command("/compact")
    chi.say(agent.id, "go on")
    assert b"files changed in this session: new.txt" in chi.server.requests[-1].body

    chi.kill(agent.id)
    git(project.top, "stash", "--include-untracked")
    git(project.top, "switch", "-c", "other")
    chi.say(agent.id, "go on")
    assert "is now: branch other, clean" in chi.server.requests[-1].last
