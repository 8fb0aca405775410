import json
import re

from chi.memory.scopes import Scope
from tests.support.harness import eventually
from tests.support.memories import put, system_text

FIRST_REQUEST_LIMIT = 8000
# All but the lines about the session, whose length goes by its paths.
TOOLS_AND_GUIDANCE_LIMIT = 5545


def test_the_first_request_stays_small(chi, server, workspace):
    """With a model that gets every shipped note, in a repository."""
    (workspace / ".git").mkdir()
    chi.say(chi.new(model="test:Qwen3-4B-Instruct-2507"), "Hi")

    request = server.requests[0]
    assert "memory_search" in json.dumps(request.json["tools"])
    assert "## small" in system_text(request)
    # As spaced JSON, the largest way to count it.
    assert len(json.dumps(request.json, ensure_ascii=False)) <= FIRST_REQUEST_LIMIT


def test_a_plain_first_request_has_grep_and_glob_within_its_budget(chi, server):
    chi.say(chi.new(), "Hi")

    request = server.requests[0]
    tools = json.dumps(request.json["tools"], separators=(",", ":"))
    guidance = system_text(request).partition("Model: this session")[0]
    assert '"grep"' in tools and '"glob"' in tools
    assert len(tools) + len(guidance) <= TOOLS_AND_GUIDANCE_LIMIT


def test_the_prompt_is_the_same_across_turns_and_workers(chi, server, workspace):
    project = Scope.project(workspace)
    put(project, "plan", "The plan")
    put(project, "old", "Old")
    put(project, "index", "# Memory Index\n\n- **gone** · project · 2026-01-01 · 3\n")
    flags = ("--memory", "plan", "--mute", "old,identity")
    session = chi.run("send", "--new", "--wait", "--format", "json", *flags, "-m", "Hi").json[
        "session_id"
    ]
    chi.say(session, "Again")
    eventually(lambda: "**plan**" in project.index_path.read_text())
    chi.kill(session)
    chi.say(session, "After a restart")
    other = chi.new(memories=["plan"], mutes=["old", "identity"])
    chi.say(other, "Another session")

    first, second, restarted, others = map(system_text, server.requests)
    assert first == second == restarted == others.replace(other, session)
    assert "the memory plan:\nThe plan" in first
    assert not any(text in first for text in ("**old**", "**gone**", "Identity:"))


def test_a_warning_reaches_the_person_once(chi, workspace):
    put(Scope.project(workspace), "model_notes_long", "models: *\n" + "x" * 1501)
    put(Scope.system(), "model_notes_bad", "Be brief")

    first = chi.run("send", "--new", "--wait", "--format", "json", "--memory", "nope", "-m", "Hi")
    session = first.json["session_id"]
    reloaded = chi.run("send", "--wait", "-m", "/reload", session)

    assert first.err.count("Warning: model note model_notes_long (project scope) is 1501") == 1
    assert first.err.count("model_notes_bad.md skipped") == 1
    assert first.err.count("Warning: --memory 'nope' not found") == 1
    assert (reloaded.code, "Warning" in reloaded.err) == (0, False)


def test_session_commands(chi, server, workspace):
    project = Scope.project(workspace)
    put(project, "plan", "The plan")
    put(project, "model_notes_other", "models: other\nFor the other model")
    session = chi.new(memories=["plan"])

    def prompt():
        chi.say(session, "Hi")
        return system_text(server.requests[-1])

    def states():
        rows = (line.split("  ") for line in chi.say(session, "/memory").split("\n")[:-1])
        return {row[0]: [cell.strip() for cell in row if cell][3] for row in rows}

    before = prompt()
    put(project, "added", "By hand")
    assert prompt() == before
    assert states().items() >= {
        ("plan", "in the prompt"),
        ("added", "changed: /reload"),
        ("model_notes_other", "no match"),
        ("self_map", "on demand"),
    }
    assert chi.say(session, "/memory project/added") == "By hand"

    assert chi.say(session, "/reload").endswith("changed: memory indexes")
    assert "- **added** · project" in prompt()

    assert chi.say(session, "/mute project/plan") == "muted for this session: plan"
    assert "The plan" not in prompt()
    assert states()["plan"] == "muted"
    assert chi.saved(session)["muted_memory_names"] == ["plan"]
    for line, cause in [
        ("/mute plann", "did you mean 'plan'?"),
        ("/mute", "usage: /mute NAME"),
        ("/unmute added", "'added' is not muted"),
    ]:
        assert cause in str(chi.ask(session, line))

    chi.say(session, "/unmute plan")
    assert "The plan" in prompt()
    chi.say(session, "/model test:other")
    assert "For the other model" in prompt()
    assert re.search(
        r"memory index: +~\d+ tokens in this session's prompt \(system \d+, project \d+\)",
        chi.say(session, "/stats"),
    )
