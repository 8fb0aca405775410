from chi.memory.scopes import Scope
from tests.support.memories import put, system_text


def test_it_prints_what_the_model_gets(chi, server, workspace):
    project = Scope.project(workspace)
    put(project, "plan", "The plan")
    put(project, "model_notes_a", "models: small\nNote")
    flags = ("--model", "test:chat-3b", "--memory", "plan", "--mute", "self_map")

    before = chi.run("prompt", *flags)
    assert (before.code, before.err, server.requests) == (0, "", [])

    session = chi.new(model="test:chat-3b", memories=["plan"], mutes=["self_map"])
    chi.say(session, "Hi")
    sent = system_text(server.requests[0]) + "\n"
    assert before.out == sent

    put(project, "plan", "Another plan")
    running = chi.run("prompt", session[:8], cwd=chi.home)
    assert running.out == sent
    assert "/reload" in running.err

    chi.say(session, "/reload")
    reloaded = chi.run("prompt", session)
    chi.say(session, "Hi")
    assert (reloaded.out, reloaded.err) == (system_text(server.requests[-1]) + "\n", "")
    assert "Another plan" in reloaded.out


def test_it_includes_what_plugins_add(chi, server, tmp_path):
    bundle = tmp_path / "kit"
    bundle.mkdir()
    (bundle / "manifest.yml").write_text("name: kit\nversion: 1.0.0\nplugin: {file: plugin.py}\n")
    (bundle / "plugin.py").write_text(
        "def register(chi):\n"
        "    chi.section('b', 'Fixed text.\\n')\n"
        "    chi.section('a', lambda ctx: f'Working in {ctx.cwd}.')\n"
    )
    assert chi.run("bundle", "install", bundle).code == 0
    session = chi.new()

    printed = chi.run("prompt", session).out
    chi.say(session, "Hi")

    assert printed == system_text(server.requests[0]) + "\n"
    assert f"Working in {chi.workspace}.\nFixed text.\nProject mem" in printed


def test_it_says_which_scaffold_and_why(chi, server):
    chi.configure(models={"chat-1b": {"scaffold": "lean"}})
    server.script = ["question", "Hello"]
    session = chi.new(model="test:chat-1b")
    chi.say(session, "Hi")
    assert "on demand" not in chi.say(session, "/memory")
    printed = chi.here("prompt", session).out
    assert (printed, printed.count("\n")) == (system_text(server.requests[-1]) + "\n", 1)

    why = "lean (models.chat-1b)"
    assert f"scaffold: {why}" in chi.here("prompt", session, "--explain").out
    assert why in chi.run("self", env={"CHI_DEFAULT_MODEL": "test:chat-1b"}).out
    chosen = chi.new(model="test:chat-1b", scaffold="full")
    assert "scaffold: full (this session)" in chi.here("prompt", chosen, "--explain").out


def test_explain_accounts_for_every_character_and_note(chi, workspace):
    project = Scope.project(workspace)
    put(project, "model_notes_yes", "models: x|mo*\nNote")
    put(project, "model_notes_no", "models: gemma*\nNote")
    put(project, "model_notes_off", "models: *\nNote")
    put(project, "model_notes_bad", "Note")

    text = chi.run("prompt", "--mute", "model_notes_off").out.removesuffix("\n")
    result = chi.run("prompt", "--mute", "model_notes_off", "--explain")

    _, sizes, notes, _ = result.out.split("\n\n")
    *sections, total = (int(line.split()[-2]) for line in sizes.split("\n")[1:])
    assert sum(sections) + len(sections) - 1 == total == len(text)
    reasons = {line.split()[0]: " ".join(line.split()[1:]) for line in notes.split("\n")[1:]}
    assert reasons["project/model_notes_yes"] == "loaded, 4 characters matched 'mo*'"
    assert reasons["project/model_notes_no"] == "not loaded 'models: gemma*' has no match for mock"
    assert reasons["project/model_notes_off"] == "not loaded muted for this session"
    assert reasons["project/model_notes_bad"].startswith("not loaded bad first line 'Note'")
    assert result.err.count("model_notes_bad.md skipped") == 1


def test_what_it_cannot_show(chi):
    missing = chi.run("prompt", "nope")
    assert (missing.code, missing.out, "no session nope" in missing.err) == (1, "", True)

    (chi.config_dir / "config.yml").unlink()
    unset = chi.run("prompt")
    assert (unset.code, "pass --model" in unset.err) == (1, True)
    assert chi.run("prompt", "--model", "embedded:tiny").code == 0
