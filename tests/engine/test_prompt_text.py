import codecs
import re

import pytest

from chi.engine.prompt_text import Section
from chi.memory.launch import launch_warnings
from chi.memory.scopes import Scope
from tests.support.memories import prompt_for, put


@pytest.fixture
def project(workspace):
    (workspace / ".git").mkdir()
    return Scope.project(workspace)


def test_the_order_of_sections(workspace, project):
    put(project, "model_notes_a", "models: *\nNote")
    put(project, "one", "Project one")
    put(Scope.system(), "one", "System one")
    put(project, "identity", "Not the identity")
    (workspace / "AGENT.md").write_text("\nRules\n")

    prompt = prompt_for(
        workspace,
        "small-3b",
        {"memories": ["system/one"]},
        memories=["one", "project/one"],
        plugin_sections=[Section("kit", "From a plugin")],
    )

    assert [name for name, _ in prompt.sections] == [
        *("base", "identity", "model", "model notes (system)", "model notes (project)"),
        *("preload system/one", "kit", "AGENT.md", "memory indexes", "preload one"),
    ]
    assert ".md):\nRules\nProject memories:\n" in prompt.text
    assert prompt.text.endswith("follow the memory one:\nProject one")
    assert "Not the identity" not in prompt.text


def test_lean_keeps_what_the_user_wrote_and_names_no_path(workspace, project):
    put(project, "model_notes_a", "models: *\nNote")
    put(project, "model_notes_b", "models: *\nMuted")
    put(project, "one", "Preloaded")
    (workspace / "AGENT.md").write_text("Rules")

    prompt = prompt_for(workspace, "m-1b", brief=True, memories=["one"], mutes=["model_notes_b"])

    names = [name for name, _ in prompt.sections]
    assert names == ["base", "model notes (project)", "AGENT.md", "preload one"]
    assert "Muted" not in prompt.text and "/" not in prompt.text and not prompt.takes_facts


def test_which_instructions_are_read(workspace, project):
    inner = workspace / "a/b"
    inner.mkdir(parents=True)
    (workspace.parent / "AGENT.md").write_text("outside")
    assert "Project instructions" not in prompt_for(inner).text

    for name in ("CLAUDE.md", "AGENTS.md", "AGENT.md"):
        (workspace / name).write_text(f"top {name}")
        (inner / name).write_text(f"inner {name}")
        below = f"Project instructions for a/b/ ({name}):\ninner {name}"
        assert f"instructions ({name}):\ntop {name}\n{below}\nProject mem" in prompt_for(inner).text

    assert "Project instructions" not in prompt_for(inner, settings={"skip_agent_md": True}).text


def test_a_mute_beats_identity_and_preloads_in_both_scopes(workspace, project):
    for scope in (project, Scope.system()):
        put(scope, "plan", "The plan")
    put(project, "Other", "text")

    mutes = [" project/plan.md ,identity", "other", "O*"]
    prompt = prompt_for(workspace, memories=["plan"], mutes=mutes)

    assert "plan" not in prompt.text
    assert "identity" not in dict(prompt.sections)
    assert "- **Other**" in prompt.text
    assert launch_warnings(workspace, ["system/plan,nothing", "../x"], mutes) == [
        "Warning: 'plan' is both --memory and --mute; muted",
        "Warning: --memory 'nothing' not found",
        "Warning: --memory '../x' not found",
        "Warning: --mute 'other' matches no memory",
        "Warning: --mute 'O*' matches no memory",
    ]


def test_a_missing_preload_only_warns(workspace):
    prompt = prompt_for(workspace, settings={"memories": "a"}, memories=["b"], resumed=True)
    assert prompt.warnings == ["config: memories: 'a' not found", "--memory 'b' not found"]


def test_a_session_without_tools_gets_one_line_and_what_the_user_wrote_for_it(workspace, project):
    (workspace / "AGENT.md").write_text("Rules")
    assert "\n" not in prompt_for(workspace, "chat-1b", tools=False).text

    put(project, "model_notes_a", "models: small\nAnswer in French.")
    prompt = prompt_for(workspace, "chat-1b", tools=False)
    assert [name for name, _ in prompt.sections] == ["base", "model notes (project)"]


SAVED = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
}
FILES = {
    "plan": "Café\nau lait\n",
    "plan.mock": "Noir\n",
    "model_notes_a": "models: mock\nThé\nvert\n",
    "skills/pdf/SKILL": "---\ndescription: Formulés\n---\nSteps\n",
    "index": "# Memory Index\n\n- **plan** · project · 2026-01-01 · 1 — Café\n",
}


def prompt_from(workspace, project, save):
    for name, text in FILES.items():
        put(project, name, save(text))
    (workspace / "AGENT.md").write_bytes(save("Règle\nune\n"))
    return prompt_for(workspace, memories=["plan", "pdf"])


@pytest.mark.parametrize("form", SAVED)
def test_files_read_the_same_however_they_were_saved(workspace, project, form):
    def without_sizes(prompt):
        assert not prompt.warnings
        return re.sub(r"(-\d\d) · \d+", r"\1", prompt.text)

    clean = without_sizes(prompt_from(workspace, project, str.encode))
    assert without_sizes(prompt_from(workspace, project, SAVED[form])) == clean
    assert all(text in clean for text in ("Café\nau lait", "Noir", "Thé", "— Formulés", "Règle"))


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("cp1252"), "save it as UTF-8"),
        (lambda text: text.encode("utf-16-le"), "save it as UTF-8"),
        (lambda text: text.encode() + b" " * 2**20, "over the limit of 1 MiB"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(workspace, project, save, cause):
    warnings = prompt_from(workspace, project, save).warnings
    for name in ("plan.md", "model_notes_a.md", "SKILL.md", "index.md", "AGENT.md"):
        assert [cause in warning for warning in warnings if f"/{name}" in warning] == [True]
