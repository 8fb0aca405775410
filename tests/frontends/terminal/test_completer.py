import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from chi.client.view.state import SessionState
from chi.frontends.terminal.completer import DraftCompleter

USAGES = {
    "/model": "[MODEL] [--default] [--alias NAME]",
    "/thinking": "[LEVEL]",
    "/mute": "NAME",
    "/guardrails": "[revoke N]",
}


@pytest.fixture
def offered(chi, monkeypatch):
    monkeypatch.chdir(chi.workspace)
    state = SessionState()
    state.commands = [
        {"name": name, "usage": use, "description": ""} for name, use in USAGES.items()
    ]
    completer = DraftCompleter(state)
    return lambda text: [
        choice.text for choice in completer.get_completions(Document(text), CompleteEvent())
    ]


def test_commands_and_their_arguments(chi, offered):
    chi.configure(model_aliases={"fast": "test:mock"})
    session = chi.new()
    assert offered("/q") == ["/queue", "/quit"]
    assert offered("/guardrails ") == ["revoke"]
    assert offered("/thinking h") == ["high"]
    assert offered("/model fa")[0] == "fast"
    assert offered("/model fast --d") == ["--default"]
    assert offered("/sessions ") == [session[:8]]
    assert offered("half /q") == offered("/nothing ") == offered("plain words") == []


def test_memories(chi, offered):
    (chi.config_dir / "memories").mkdir()
    (chi.config_dir / "memories/deploy-steps.md").write_text("Push, then tag.")
    assert offered("follow #deplo") == ["#deploy-steps"]
    assert offered("/mute steps") == ["deploy-steps"]
    assert offered("# ") == []


def test_paths_nearby_and_anywhere_but_where_git_ignores(chi, offered):
    for name in ("src/deep/Parser.py", "build/parser.o", "parse.txt", ".env"):
        (chi.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (chi.workspace / name).touch()
    (chi.workspace / ".gitignore").write_text("build/\n")
    assert offered("see @") == ["@build/", "@parse.txt", "@src/"]
    assert offered("see @pars") == ["@parse.txt", "@src/deep/Parser.py"]
    assert offered("see @src/d") == ["@src/deep/"]
    assert offered("see @.e") == ["@.env"]
    assert offered("me@pars") == offered("@missing/") == offered("@\0/") == []


def test_the_last_of_100000_files_is_found(offered, monkeypatch):
    names = [*(f"d/{number}.txt" for number in range(100_000)), "z/needle.txt"]
    monkeypatch.setattr("chi.workspace.listing._Lister.files", lambda *_: iter(names))
    assert offered("see @needle") == ["@z/needle.txt"]
