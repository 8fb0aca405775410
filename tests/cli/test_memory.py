from chi.memory.index import Index
from chi.memory.scopes import Scope
from tests.support.memories import put


def editor(script):
    return {"VISUAL": f"sh -c '{script}' editor"}


def test_list_show_search_and_reindex(chi, workspace):
    project = Scope.project(workspace)
    put(project, "deploy", "---\ndescription: Releases\n---\nStaging first".encode("utf-16"))
    put(project, "deploy.mock", "Slowly")
    put(project, "index", "# Mine\n- **gone** · project · 2026-01-01 · 3\n")

    listing = chi.run("memory", "list").out.split("\n")
    assert " ".join(listing[0].split()) == "deploy project 88 B Releases [overlays: mock]"
    assert any(line.startswith("identity ") and "[from chi]" in line for line in listing)
    (facts,) = chi.run("memory", "list", "--scope", "project", "--format", "json").json
    assert facts["path"] == str(project.path_of("deploy"))

    shown = chi.run("memory", "show", "project/deploy", "--model", "mock").out
    assert shown.endswith("Staging first\n\n---\n\nModel-specific guidance (mock):\nSlowly\n")
    slip = chi.run("memory", "show", "deplyo")
    assert (slip.code, "did you mean 'deploy'?" in slip.err) == (1, True)
    assert chi.run("memory", "search", "STAGING").out.startswith("deploy (project): ")

    assert chi.run("memory", "reindex").out.startswith("project: 2 lines changed, ~")
    assert [entry.name for entry in Index(project).file.entries] == ["deploy"]
    assert not list(workspace.iterdir())


def test_edit(chi, workspace):
    project, system = Scope.project(workspace), Scope.system()
    append = editor('echo more >> "$1"')

    assert chi.run("memory", "edit", "my plan", "--description", "Next", env=append).code == 0
    assert chi.run("memory", "edit", "my plan", env=append).code == 0
    entry = Index(project).file.get("my plan")
    assert (entry.size, entry.description) == (10, "Next")

    assert chi.run("memory", "edit", "identity", env=editor("true")).out == "Nothing was changed.\n"
    assert not system.path_of("identity").exists()
    shipped = system.scan().memories["identity"]
    chi.run("memory", "edit", "identity", env=append)
    assert system.path_of("identity").read_text() == shipped.text() + "more\n"

    note = chi.run("memory", "edit", "model_notes_a", env=editor('echo oops > "$1"'))
    assert "bad first line 'oops'" in note.err

    failed = chi.run("memory", "edit", "draft", env=editor('echo kept > "$1"; exit 3'))
    assert (failed.code, project.path_of("draft").read_text()) == (1, "kept\n")
    assert chi.run("memory", "edit", "x", env={"VISUAL": "", "EDITOR": ""}).code == 1


def test_rm_does_not_guess_the_scope(chi, workspace):
    ours, everyones = put(Scope.project(workspace), "a", "1"), put(Scope.system(), "a", "2")
    other = put(Scope.system(), "b", "3")

    result = chi.run("memory", "rm", "a", "identity", "b")

    assert result.code == 1
    assert "say project/a or system/a" in result.err
    assert "ships with chi" in result.err
    assert not other.exists()
    assert chi.run("memory", "rm", "system/a").code == 0
    assert (ours.exists(), everyones.exists()) == (True, False)
