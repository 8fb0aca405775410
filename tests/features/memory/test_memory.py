from chi.memory.index import Index
from chi.memory.scopes import Scope
from tests.support.memories import put, system_text
from tests.support.model_server import call


def results(chi, session, *calls):
    """What the model reads after each call, without the tool's name."""
    start = len(chi.server.requests)
    chi.server.script = [*calls, "done"]
    assert chi.say(session, "Go") == "done"
    last = chi.server.requests[-1].messages
    found = [message["content"] for message in last if message["role"] == "tool"][-len(calls) :]
    assert len({system_text(request) for request in chi.server.requests[start:]}) == 1
    return [text.split("]\n", 1)[1] for text in found]


def test_reading(chi, workspace):
    project, system = Scope.project(workspace), Scope.system()
    put(project, "a", "project a\n")
    put(system, "a", "system a")
    put(system, "a.mock", "system overlay")
    put(system, "hidden", "a secret plan")
    put(system, "hidden.mock", "more of it")
    put(project, "tea, milk", "No sugar")
    put(project, "latin", b"caf\xe9")
    put(project, "model_notes_x", "models: other\nNote")
    skill = put(system, "skills/pdf/SKILL", "---\ndescription: Forms\n---\n\nRun fill.py\n")
    session = chi.new(mutes=["system/hidden"])

    texts = results(
        chi,
        session,
        call("memory_read", name="nope, a,hidden,nada"),
        call("memory_read", name="a", scope="system"),
        call("memory_read", name="pdf"),
        call("memory_read", name="hidden.mock"),
        call("memory_read", name="latin"),
        call("memory_read", name="../config"),
        call("memory_search", query="fill"),
        call("memory_search", query="plan"),
        call("memory_read"),
        call("memory_read", name="tea, milk"),
    )

    assert texts[:5] == [
        "project a\n\n---\n\nError: memory 'hidden' is muted for this session"
        "\n\n---\n\nError: memory not found: nope, nada",
        "system a\n\n---\n\nModel-specific guidance (mock):\nsystem overlay",
        f"Skill folder (relative paths start here): {skill.parent}\n\nRun fill.py",
        "Error: memory 'hidden.mock' is muted for this session",
        f"Error: {project.path_of('latin')}, line 1: not valid UTF-8; save it as UTF-8",
    ]
    assert texts[5].startswith("Error: invalid memory name")
    assert texts[6].startswith("pdf (system): ")
    assert texts[7].startswith("No memory matches 'plan'.")
    index = texts[8]
    assert index.startswith("Project memories:\n")
    assert "\n\nSystem memories:\n" in index
    assert "**model_notes_x**" in index
    assert "hidden" not in index
    assert chi.saved(session)["used_memory_names"] == ["a", "pdf", "tea, milk"]


def test_writing_leaves_the_running_prompt_alone(chi, workspace):
    chi.configure(guardrails={"enabled": False})
    project = Scope.project(workspace)
    session, here = chi.new(), {"scope": "project"}

    texts = results(
        chi,
        session,
        call("memory_write", name="a", content="one", **here),
        call("memory_write", name="a", description="about a", **here),
        call("memory_write", name="a", content="mine", current_model_only=True, **here),
        call("edit", path=str(project.path_of("a")), old_text="one", new_text="three"),
        call("memory_read", name="a"),
        call("memory_write", name="b", content="two", **here),
        call("memory_write", name="b", remove=True, **here),
        call("memory_write", name="a", content="x", remove=True, **here),
        call("memory_write", name="a", **here),
        call("memory_write", name="a", content="no scope"),
    )

    assert [text.startswith("Error: ") for text in texts] == [False] * 7 + [True] * 3
    assert texts[4] == "three\n\n---\n\nModel-specific guidance (mock):\nmine"
    (entry,) = Index(project).file.entries
    assert (entry.name, entry.size, entry.description) == ("a", 5, "about a")
    chi.say(session, "Again")
    assert len({system_text(request) for request in chi.server.requests}) == 1
