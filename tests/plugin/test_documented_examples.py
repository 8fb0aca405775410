"""Every example in docs/plugins.md, run as its reader would."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import chi.plugin as api
from chi.plugin import helpers
from tests.support.model_server import call, run
from tests.support.plugins import events_of, install, results, script, write_files

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
EXAMPLES = {
    name: code for code, name in re.findall(r"(?s)```(?:python|yaml)\n(# (\S+)\n.*?)```", PAGE)
}


@pytest.fixture
def examples(tmp_path):
    return write_files(tmp_path / "examples", EXAMPLES)


def test_no_example_goes_untested():
    assert len(EXAMPLES) == len(re.findall(r"```(python|yaml)", PAGE))
    source = Path(__file__).read_text()
    assert [name for name in EXAMPLES if Path(name).parts[0] not in source] == []


def test_first_example_adds_a_tool_a_command_and_a_hook(chi, examples):
    assert chi.run("bundle", "install", "hello.py", cwd=examples).code == 0
    greeted = chi.run("send", "--new", "--wait", "-m", "/hello Ada")
    assert (greeted.code, greeted.out) == (0, "Hello, Ada!\n")

    script(chi.server, call("shout", text="hi"))
    heard = events_of(chi, chi.new(), "shout hi")

    assert chi.server.requests[-1].last == "[shout]\nHI"
    assert [(e.source, e.text) for e in heard if e.type == "notice"] == [("hello", "shout: ok")]


def test_the_other_plugins_work_together(chi, examples, workspace):
    for name in ("notes.py", "title.py", "no_sudo.py", "glossary.py"):
        install(examples / name)
    write_files(chi.config_dir / "hooks", {"audit_log.py": EXAMPLES["audit_log.py"]})
    chi.configure(**yaml.safe_load(EXAMPLES["config.yml"]))
    (workspace / "todo").write_text("")
    session = chi.new()

    appended, missing, refused, defined = results(
        chi,
        session,
        call("append_line", path="todo", line="milk", times="2"),
        call("append_line", path="nowhere", line="x"),
        run("echo sudo ls"),
        call("define", term="LGTM"),
    )

    assert (appended, (workspace / "todo").read_text()) == ("Appended to todo", "milk\nmilk\n")
    assert missing == "Error: nowhere does not exist; create it with write"
    assert "sudo is not allowed here" in refused and "Ask the user to run it." in refused
    assert defined == '[["approved"]]'
    prompt = chi.server.requests[0].messages[0]["content"]
    assert "jargon with the define tool" in prompt
    assert chi.run("prompt", session).out == prompt + "\n"
    log = (chi.state_dir / "plugins/audit_log/calls.log").read_text().splitlines()
    assert log == ["append_line ok", "append_line error", "execute blocked", "define ok"]

    script(chi.server, " Shopping\n")
    heard = events_of(chi, session, "/title")

    assert heard[-1].text == "Shopping"
    tree = [(e.label, e.state, e.parent is None) for e in heard if e.type == "progress"]
    assert tree[-4:] == [
        ("title", "running", True),
        ("asking", "running", False),
        ("asking", "done", False),
        ("title", "done", True),
    ]


def test_subcommand(chi, examples):
    install(examples / "ask")
    script(chi.server, "Paris")

    assert chi.run("ask", "capital", "of", "France?") == (0, "Paris\n", "")
    assert chi.server.requests[0].last == "capital of France?"
    assert "Ask one question without a session." in chi.run("--help").out
    assert not list(chi.sessions_dir.glob("*.json"))


def test_package(chi, examples, monkeypatch):
    declared = tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", PAGE)[1])
    [(group, entries)] = declared["project"]["entry-points"].items()
    lines = "".join(f"{name} = {target}\n" for name, target in entries.items())
    metadata = {
        "METADATA": "Name: hello\nVersion: 2.0\n",
        "entry_points.txt": f"[{group}]\n{lines}",
    }
    write_files(examples / "hello-2.0.dist-info", metadata)
    monkeypatch.setenv("PYTHONPATH", str(examples))

    assert chi.say(chi.new(), "/hello") == "Hello, world!"
    assert chi.run("bundle", "uninstall", "hello").code == 0
    listed = chi.run("bundle", "list", "--format", "json").json
    assert [(one["version"], one["state"]) for one in listed if one["kind"] == "package"] == [
        ("2.0", "off")
    ]
    assert "/hello" not in chi.say(chi.new(), "/help")


def test_the_example_test_and_that_of_a_new_bundle_pass(chi, examples):
    assert chi.run("bundle", "new", "word-count", cwd=examples).code == 0
    command = [sys.executable, "-m", "pytest", "-q", "test_title.py", "word-count"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    tested = subprocess.run(command, cwd=examples, env=env, capture_output=True, text=True)

    assert "3 passed" in tested.stdout, tested.stdout
    install(examples / "word-count", "--link")
    assert results(chi, chi.new(), call("word_count_count", text="a b")) == ["2"]


def test_the_public_surface_is_what_the_page_describes():
    assert sorted(api.__all__) == sorted(
        [
            "AfterGeneration",
            "AfterToolCall",
            "AfterTurn",
            "BeforeGeneration",
            "BeforeToolCall",
            "BeforeTurn",
            "Chi",
            "ChiError",
            "Context",
            "Event",
            "GenerationProgress",
            "MemoryInfo",
            "Message",
            "ModelError",
            "ModelInfo",
            "ModelReply",
            "Progress",
            "Service",
            "SessionEnd",
            "SessionStart",
            "SessionState",
            "Targets",
            "ToolCall",
            "ToolError",
            "ToolResult",
            "UsageError",
            "standalone",
        ]
    )
    kinds = (api.Chi, api.Context, api.Progress, api.BeforeToolCall, api.AfterTurn)
    members = [name for kind in kinds for name in dir(kind) if not name.startswith("_")]
    undocumented = [
        name for name in (*members, *helpers.__all__) if not re.search(rf"[`.]{name}\b", PAGE)
    ]
    assert undocumented == []
