import pytest

from chi.memory.front_matter import stated_description
from chi.memory.library import MemoryLibrary
from tests.support.memories import system_text


def skill(parent, name, front=""):
    (parent / name).mkdir(parents=True)
    text = f"---\ndescription: About {name}\n{front}---\nBody of {name}."
    (parent / name / "SKILL.md").write_text(text)


def test_skills_are_found_where_other_agents_keep_them(chi, home, workspace):
    (workspace / ".git").mkdir()
    skill(workspace / ".agents/skills", "sow")
    skill(workspace / ".claude/skills", "sow")
    skill(workspace / "api/.claude/skills", "weed")
    skill(home / ".claude/skills", "reap")
    skill(home / ".agents/skills", "identity")

    library = MemoryLibrary(workspace / "api")
    found = {each.name: each.scope for each in library.memories if each.skill}
    assert found == {"sow": "project", "weed": "project", "reap": "system"}
    assert ".agents" in library.require("sow").path.parts
    assert chi.here("bundle", "install", "skills").code == 0
    assert chi.say(chi.new(), "/skill list") == "reap (system)\nsow (project)"
    assert chi.here("memory", "rm", "sow").code == 1
    assert (workspace / ".agents/skills/sow").exists()


def test_a_skill_for_the_user_alone_waits_to_be_named(agent, server, workspace):
    skill(workspace / ".claude/skills", "deploy", "disable-model-invocation: true\nx: [a] [b]\n")
    skill(workspace / ".claude/skills", "sow")
    assert "only the user" in agent.use("memory_read", name="deploy")
    prompt = system_text(server.requests[0])
    assert "About sow" in prompt and "deploy" not in prompt
    assert "deploy" not in agent.use("memory_read") + agent.use("memory_search", query="Body")

    server.script = ["ok"]
    agent.chi.say(agent.id, "Follow #deploy now")
    assert "Body of deploy." in agent.use("memory_read", name="deploy")


@pytest.mark.parametrize(
    "written",
    [
        ">\n  Print labels:\n  for trays",
        "|-\n  Print labels:\n\n  for trays",
        '"Print labels:\n  for trays"',
        "'Print labels: for trays'",
        "Print labels: for trays",
        "Print labels: for\n  trays",
        ">\n  Print labels: for trays\nnot a key at all",
    ],
)
def test_a_faulty_line_does_no_harm_to_the_description(written):
    text = f"---\nname: a: b\ndescription: {written}\nargument-hint: [crop] [count]\n---\nBody"
    assert stated_description(text) == "Print labels: for trays"
