from tests.support.memories import prompt_for, put

SHIPPED = ["model_notes_small", "model_notes_qwen"]


def section(prompt, name):
    return dict(prompt.sections)[name]


def test_notes_stack_system_first_then_by_file_name(workspace, project, system):
    put(project, "model_notes_a", "models: *\nproject a")
    put(system, "model_notes_b", "models: gemma*|small\n\nsystem b\n")
    put(system, "model_notes_a", "MODELS: {qwen,phi}*\nsystem a")
    put(system, "model_notes_a-z", "models: phi4-14b\nsystem a-z")
    put(system, "model_notes_a.phi4-14b", "\nonly phi\n")
    put(project, "model_notes_other", "models: gemma*\nnot this")

    prompt = prompt_for(workspace, "default:phi4:14b", mutes=SHIPPED)

    assert (
        "Model notes (for default:phi4:14b, scope=system):\n"
        "## a-z\nsystem a-z\n\n"
        "## a\nsystem a\n\n---\n\nModel-specific guidance (phi4-14b):\nonly phi\n\n"
        "## b\nsystem b\n"
        "Model notes (for default:phi4:14b, scope=project):\n"
        "## a\nproject a\n"
        "Project memories:"
    ) in prompt.text
    assert "not this" not in prompt.text
    assert not prompt.warnings


def test_each_note_has_a_reason_and_only_invalid_ones_keep_a_line(workspace, project):
    put(project, "model_notes_yes", "models: x|mo*\nYes")
    put(project, "model_notes_no", "models: small\nNo")
    put(project, "model_notes_muted", "models: *\nMuted")
    put(project, "model_notes_empty", "models: *\n \n")
    put(project, "model_notes_empty.mock", "An overlay")
    bad = put(project, "model_notes_bad", "# Title\nmodels: *\nBad")
    dotted = put(project, "model_notes_v1.5", "models: *\nDotted")
    latin = put(project, "model_notes_latin", b"models: *\ncaf\xe9")
    put(project, "Model_notes_plain", "models: *\nAn ordinary memory")

    prompt = prompt_for(workspace, mutes=["model_notes_muted"])

    own = {note.title: note for note in prompt.notes if note.memory.scope == "project"}
    assert {title: note.state for title, note in own.items()} == {
        "yes": "loaded",
        "no": "no match",
        "muted": "muted",
        "empty": "empty",
        "bad": "invalid",
        "v1.5": "invalid",
        "latin": "invalid",
    }
    assert own["yes"].why == "matched 'mo*'"
    assert section(prompt, "model notes (project)").endswith("):\n## yes\nYes")
    assert [warning.split(";")[0] for warning in prompt.warnings] == [
        f"model note {bad} skipped: bad first line '# Title'",
        f"model note {latin} skipped: line 2: not valid UTF-8",
        f"model note {dotted} skipped: dotted name: a dot marks an overlay of an existing note",
    ]
    listed = [line.split("**")[1] for line in prompt.text.split("\n") if "** · project" in line]
    assert listed == [
        "Model_notes_plain",
        "model_notes_bad",
        "model_notes_latin",
        "model_notes_v1.5",
    ]
    assert "model_notes_no" in prompt.library.index_text("project")


def test_long_notes_warn_and_still_load(workspace, project, system):
    put(system, "model_notes_a", "models: *\n" + "a" * 1500)
    put(project, "model_notes_b", "models: *\n" + "b" * 1500)
    put(project, "model_notes_c", "models: other\n" + "c" * 5000)
    assert not prompt_for(workspace).warnings

    put(project, "model_notes_b.mock", "more")
    prompt = prompt_for(workspace)

    one, together = prompt.warnings
    assert "model_notes_b (project scope) is 1543 characters, over 1500" in one
    assert "every request" in one
    assert "3043 characters together, over 3000: model_notes_a (system scope, 1500)" in together
    assert "b" * 1500 in prompt.text


def test_an_alias_finds_an_overlay_but_never_matches_a_note(workspace, project):
    settings = {"model_aliases": {"Fast": "big-70b"}}
    put(project, "model_notes_alias", "models: fast\nBy alias")
    put(project, "model_notes_id", "models: big*\nBy id")
    put(project, "model_notes_id.fast", "Fallback")

    text = prompt_for(workspace, "Fast", settings).text
    assert "By id\n\n---\n\nModel-specific guidance (fast):\nFallback" in text
    assert "By alias" not in text
    assert "Fallback" not in prompt_for(workspace, "big-70b", settings).text

    put(project, "model_notes_id.big-70b", "Exact")
    text = prompt_for(workspace, "Fast", settings).text
    assert "(big-70b):\nExact" in text
    assert "Fallback" not in text


def test_shipped_notes_reach_the_models_that_they_name(workspace):
    def loaded(model, **settings):
        return [note.title for note in prompt_for(workspace, model, settings).notes if note.text]

    assert loaded("Qwen3-4B-Instruct") == ["qwen", "small"]
    assert loaded("llama-3.3-70b") == []
    assert loaded("llama-3.3-70b", guardrails={"small_models": ["llama*"]}) == ["small"]
