"""What a broken plugin costs."""

import asyncio
import json
import shutil
import threading

import pytest

from chi.core.errors import ChiError
from chi.plugin._calling import OnLoop, call, cancelled, register_limit, waits
from tests.support.model_server import call as tool_call
from tests.support.model_server import run
from tests.support.plugins import (
    bundle,
    install,
    install_plugin,
    offered,
    results,
    script,
    write_bundle,
    write_files,
)

HALF = """
def register(chi):
    @chi.tool
    def half_loaded() -> str:
        "Must not be offered."
    @chi.command("half")
    def half(args, ctx): ...
    {}
"""


def test_plugins_that_cannot_load_are_named_and_leave_nothing_behind(chi, tmp_path):
    broken = {
        "raises": (HALF.format("1 / 0"), "ZeroDivisionError: division by zero (plugin.py, line 7)"),
        "exits": ("raise SystemExit(3)", "SystemExit: 3"),
        "syntax": ("def register(chi:\n", "SyntaxError"),
        "empty": ("x = 1", "plugin.py has no register(chi)"),
        "tool-clash": (HALF.format("chi.tool('read')(half_loaded)"), "already is a tool read"),
        "slash-clash": (HALF.format("chi.command('model')(half)"), "already is a command /model"),
        "quit-clash": (HALF.format("chi.command('quit')(half)"), "already is a command /quit"),
        "bad-name": (HALF.format("chi.tool('Shout')(half)"), "the tool name 'Shout' must"),
        "bad-event": (HALF.format("chi.on('after_tool')"), "did you mean 'after_tool_call'?"),
        "bad-type": ("def register(chi):\n @chi.tool\n def f(x: set): ...", "a tool can't take"),
        "late": ("async def register(chi): raise KeyError('k')", "KeyError: 'k'"),
        "edited": (HALF.format("pass"), "plugin.py fails its checksum"),
    }
    for name, (code, _) in broken.items():
        install_plugin(tmp_path, name, code)
    install_plugin(tmp_path, "lazy", "import nowhere", on_demand={"commands": ["lazy"]})
    with (chi.config_dir / "memories/.bundles/edited/plugin.py").open("a") as file:
        file.write("# edited\n")
    session = chi.new()

    outcome = chi.ask(session, "hi")

    assert outcome.status == "answered"
    assert len(outcome.warnings) == len(broken)
    for name, (_, cause) in broken.items():
        [warning] = [w for w in outcome.warnings if f"plugin {name} is not loaded" in w]
        assert cause in warning
    assert "half_loaded" not in offered(chi.server.requests[0])
    assert "read" in offered(chi.server.requests[0])
    assert all("No module named 'nowhere'" in chi.ask(session, "/lazy").detail for _ in range(2))
    assert "/half" not in chi.say(session, "/help")
    assert "test:mock" in chi.say(session, "/model")


def test_an_observer_that_raises_is_dropped_but_its_guard_stays(chi, tmp_path):
    code = """
    import sys

    def register(chi):
        @chi.tool
        def crash(how: str) -> str:
            "Crashes."
            return sys.exit(1) if how == "exit" else {}["key"]

        @chi.tool(targets=lambda args: 1 / 0)
        def vague() -> str:
            "Can't say what it touches."
            return "ran"

        @chi.command("crash")
        async def command(args, ctx):
            raise ValueError("no good")

        @chi.on("before_tool_call")
        def guard(event):
            assert "secret" not in str(event.params), "I fell over"

        @chi.on("before_turn")
        def observer(event):
            assert event.prompt != "break"
    """
    install_plugin(tmp_path, "shaky", code)
    session = chi.new()

    raised, exited, vague = results(
        chi,
        session,
        tool_call("crash", how="raise"),
        tool_call("crash", how="exit"),
        tool_call("vague"),
    )
    assert raised == "Error: plugin shaky failed: KeyError: 'key' (plugin.py, line 7)"
    assert exited.startswith("Error: plugin shaky failed")
    assert "could not say what the call touches" in vague
    failed = chi.ask(session, "/crash")
    assert failed.status == "error" and "plugin shaky failed: ValueError: no good" in failed.detail

    dropped = chi.ask(session, "break")
    assert dropped.status == "answered"
    assert "plugin shaky was dropped: AssertionError" in dropped.warnings[0]
    assert "crash" not in offered(chi.server.requests[-1])

    denied, allowed = results(chi, session, run("touch secret"), run("echo fine"))
    assert "denied" in denied and "hook shaky" in denied and "I fell over" in denied
    assert "fine" in allowed
    assert not (chi.workspace / "secret").exists()
    assert "Traceback" in (chi.state_dir / "samagotchi.log").read_text()


def test_hook_files_run_in_order_and_fail_as_configured(chi, tmp_path):
    mark = "def call(event, ctx):\n    open(ctx.cwd / 'order', 'a').write('{} ')\n"
    files = {"hooks/a.py": mark.format("late"), "hooks/b.py": mark.format("early")}
    hooks = {
        "a.py": {"event": "before_turn", "priority": 500},
        "b.py": {"event": "before_turn", "priority": 1},
    }
    install(write_bundle(tmp_path / "pack", files, hooks=hooks))
    folder = write_files(
        tmp_path / "my-hooks",
        {
            "noisy.py": "def call(event): raise OSError('noisy')",
            "quiet.py": "def call(event): raise OSError('quiet')",
            "strict.py": "def call(event): assert event.tool != 'write'",
            "old.rb": "class Old; end",
        },
    )
    (folder / "windows.py").write_bytes(
        mark.format("config").replace("\n", "\r\n").encode("utf-16")
    )
    chi.configure(
        hooks={
            "hooks_dir": str(folder),
            "before_turn": ["windows.py", "old.rb", "missing.py"],
            "before_tool_call": [
                {"path": "noisy.py"},
                {"path": "quiet.py", "on_error": "skip"},
                {"path": "strict.py", "required": True},
            ],
        }
    )
    script(chi.server, run("echo ran"), tool_call("write", path="x", content="x"))

    warnings = chi.ask(chi.new(), "go").warnings

    assert (chi.workspace / "order").read_text().split() == ["early", "late", "config"]
    ran, denied = (request.last for request in chi.server.requests[1:])
    assert "ran" in ran and "denied" in denied and not (chi.workspace / "x").exists()
    expected = ["experimental", "old.rb is Ruby", "missing.py", "noisy", "hook of strict failed"]
    assert [text in warning for text, warning in zip(expected, warnings, strict=True)] == [True] * 5
    assert not (folder / "__pycache__").exists()


def test_samagotchis_bundles_give_way_warn_or_fail_closed(chi):
    records = {
        "btw": {"plugin": {"file": "plugin.rb", "sha256": "0"}},
        "old-names": {"plugin": {"file": "plugin.rb", "sha256": "0"}},
        "company": {"hooks": {"gate.rb": {"event": "before_tool_call", "on_error": "fail_closed"}}},
    }
    for name, record in records.items():
        text = json.dumps({"name": name, "version": "0.9.0", "files": {}, **record})
        write_files(chi.config_dir / "memories/.bundles" / name, {"manifest.json": text})
    session = chi.new()
    script(chi.server, run("touch made"))

    warnings = chi.ask(session, "go").warnings

    assert sum("old-names" in warning and "Ruby" in warning for warning in warnings) == 1
    assert "company is required" in chi.server.requests[-1].last
    assert not (chi.workspace / "made").exists()
    assert "/btw" in chi.say(session, "/help")


@pytest.mark.parametrize("damaged", ["guardrails/rules.yml", "manifest.json"])
def test_a_bundles_rules_apply_and_fail_closed_when_damaged(chi, tmp_path, damaged):
    rules = "rules: [{id: no-fish, tool: shell, command: fish, verdict: deny, reason: no fish}]"
    install(write_bundle(tmp_path / "diet", {"guardrails/rules.yml": rules}))
    session = chi.new()
    fish, chips = results(chi, session, run("echo fish"), run("echo chips"))
    assert "rule no-fish, bundle diet" in fish and "denied" not in chips

    chi.client.stop(session)
    (chi.config_dir / "memories/.bundles/diet" / damaged).write_text("rules: []")

    assert "denied" in results(chi, session, run("echo chips"))[0]


def test_a_function_that_overruns_is_given_up_but_waiting_for_chi_is_free():
    class Waiter(OnLoop):
        @waits
        async def wait(self, event):
            await event.wait()

    release, saw = threading.Event(), []

    def stuck():
        release.wait()
        saw.append(cancelled())
        finished.set()

    async def main():
        with pytest.raises(ChiError, match=r"did not finish in 0\.01 s"):
            await call(stuck, limit=0.01)
        loop, answered = asyncio.get_running_loop(), asyncio.Event()

        async def patient():
            await Waiter(loop).wait(answered)
            return "waited"

        loop.call_later(0.3, answered.set)
        assert await call(patient, limit=0.2) == "waited"

    finished = threading.Event()
    asyncio.run(main())
    release.set()
    assert finished.wait(30) and saw == [True]


def test_a_register_that_never_returns_is_interrupted():
    with (
        pytest.raises(ChiError, match=r"move slow set-up to chi\.init"),
        register_limit("slow", 0.01),
    ):
        threading.Event().wait()


def test_off_the_main_thread_a_stuck_register_is_named(monkeypatch):
    said, told = [], threading.Event()
    monkeypatch.setattr("sys.stderr.write", lambda text: (said.append(text), told.set()))

    def register():
        with register_limit("slow", 0.01):
            told.wait(30)

    thread = threading.Thread(target=register)
    thread.start(), thread.join()
    assert "waiting for plugin slow" in said[0]


def test_a_linked_folder_that_is_gone_fails_closed_if_it_had_rules(chi, tmp_path):
    folder = write_bundle(tmp_path / "diet", {"guardrails/rules.yml": "rules: []"})
    install(folder, "--link")
    shutil.rmtree(folder)

    assert "bundle diet is not loaded" in results(chi, chi.new(), run("echo chips"))[0]
    assert bundle("uninstall", "diet").code == 0
