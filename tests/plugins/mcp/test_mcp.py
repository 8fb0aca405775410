import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from chi.core import paths
from chi.plugin import ToolError
from chi.plugin.testing import load
from plugins.mcp.results import convert
from plugins.mcp.search import best
from plugins.mcp.settings import _read
from tests.support.harness import eventually, is_running
from tests.support.model_server import call
from tests.support.plugins import offered, results, script

SDK = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
UNRULY = [sys.executable, "-S", str(Path(__file__).with_name("unruly_server.py"))]
BUNDLE = paths.bundled("plugins") / "mcp"


def mcp(tool, **args):
    return call("mcp_call", tool=tool, args=args)


@pytest.fixture
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen([*SDK, str(listener.fileno())], pass_fds=[listener.fileno()])
    with process:
        yield url, process
        process.kill()


def test_a_real_server_is_called_through_a_turn_over_both_transports(chi, http_server, monkeypatch):
    url, process = http_server
    monkeypatch.setenv("WEB_TOKEN", "sesame")
    # A server on this machine is not reached through a proxy.
    monkeypatch.setenv("http_proxy", chi.server.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TEST_HOST_KEY", "a-key-for-the-model-host")
    servers = {
        "local": {"command": SDK, "env": {"FLAVOUR": "mint"}, "description": "sums"},
        "web": {"url": url + "/", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
        "locked": {"url": url},
    }
    rule = {"id": "keep", "tool": "mcp_*_drop_table", "verdict": "deny", "reason": "we need it"}
    chi.configure(
        bundles={"mcp": {"startup_timeout": 60, "servers": servers}},
        guardrails={"rules": [rule]},
        hosts={"test": {"api_key_env": "TEST_HOST_KEY"}},
    )
    Image.new("RGB", (4, 4)).save(chi.workspace / "dot.png")
    session = chi.new()

    found, over_stdio, over_http, me, invalid, denied, unknown, _, _, grown = results(
        chi,
        session,
        call("find_mcp_tools", query="sum of numbers"),
        mcp("local/add", a=2, b=3),
        mcp("web/add", a=20, b=30),
        mcp("local/whoami"),
        mcp("web/add", a="many"),
        mcp("local/Drop-Table"),
        mcp("local/ad"),
        mcp("local/picture", path="dot.png"),
        mcp("local/grow"),
        call("find_mcp_tools", query="newest", server="local"),
    )

    first = chi.server.requests[0]
    assert {name for name in offered(first) if "mcp" in name} == {"find_mcp_tools", "mcp_call"}
    assert b"local (sums)" in first.body and b"whoami" not in first.body
    assert found.startswith("local/add: Sum two numbers.\nargs: {") and "web/add" in found
    assert "the MCP server locked did not start" in found
    assert (over_stdio, over_http) == ("5", "50")
    pid, *variables = me.split()
    assert variables == ["mint", "None"]
    assert invalid.startswith("Error:") and '"required":["a","b"]' in invalid
    assert "rule keep" in denied and "did you mean local/add?" in unknown
    assert sum(len(message.get("images", ())) for message in chi.saved(session)["messages"]) == 1
    assert grown.startswith("local/sprout")
    shown = chi.say(session, "/mcp")
    assert "local: running; 7 tools, ~" in shown and "  web/add (~" in shown

    process.kill()
    process.wait()
    gone, alive = results(chi, session, mcp("web/add", a=1, b=1), mcp("local/add", a=1, b=1))
    assert gone.startswith("Error: the MCP server web") and alive == "2"

    chi.client.stop(session)
    assert not is_running(int(pid))


def test_a_server_that_hangs_dies_or_prints_junk_costs_one_error(chi):
    settings = {"command": UNRULY, "timeout": 1, "startup_timeout": 60, "tools": ["d*"]}
    chi.configure(bundles={"mcp": {"servers": {"bad": settings}}})
    session = chi.new()
    hows = ("chatter", "die", "fine 1", "junk", "fine 2", "hang", "fine 3")

    *outputs, hidden = results(
        chi, session, *(mcp("bad/do", how=how) for how in hows), mcp("bad/hidden")
    )

    assert outputs[::2] == ["chatter", "fine 1", "fine 2", "fine 3"]
    died, junk, hung = outputs[1::2]
    assert died.startswith("Error: the MCP server bad") and "out of cheese" in died
    assert junk.startswith("Error: the MCP server bad failed to run do")
    assert hung == "Error: the MCP server bad did not run do in 1 s"
    assert "there is no tool bad/hidden" in hidden

    chi.client.stop(session)
    starts = (chi.workspace / "starts").read_text()
    eventually(lambda: not any(is_running(int(pid)) for pid in starts.split()))

    def find():
        chi.client.stop(session)
        assert results(chi, session, call("find_mcp_tools")) == ["The tools: bad/do"]
        return len((chi.workspace / "starts").read_text().split()) - len(starts.split())

    assert find() == 0, "a cached list starts no server"
    cache = chi.state_dir / "plugins/mcp/tools-bad.json"
    cache.write_text(json.dumps(json.loads(cache.read_text()) | {"saved_at": 1}))
    assert find() == 1


def test_a_flood_is_cut_off_and_a_hung_server_does_not_outlive_a_killed_worker(chi):
    chi.configure(bundles={"mcp": {"startup_timeout": 60, "servers": {"bad": {"command": UNRULY}}}})
    session = chi.new()
    [flooded] = results(chi, session, mcp("bad/do", how="flood"))
    assert flooded.startswith("Error:") and "a line of over 32 MiB" in flooded

    script(chi.server, mcp("bad/do", how="hang"))
    chi.client.send(session, "again")
    eventually((chi.workspace / "hanging").exists)
    chi.kill(session)

    pids = (chi.workspace / "starts").read_text().split()
    eventually(lambda: not any(is_running(int(pid)) for pid in pids))


def test_without_a_server_nothing_is_offered_and_the_command_explains(chi):
    session = chi.new()
    chi.say(session, "hi")
    assert not any("mcp" in name for name in offered(chi.server.requests[0]))
    assert chi.say(session, "/mcp").startswith("No MCP server is configured")


def test_servers_that_cannot_start_are_given_up_until_the_user_restarts_them(
    workspace, monkeypatch
):
    monkeypatch.chdir(workspace)
    servers = {
        "absent": {"command": "./later"},
        "mute": {"command": ["sh", "-c", "echo not json; cat >/dev/null"], "startup_timeout": 0.2},
        "typo": {"comand": "x"},
        "unset": {"url": "http://127.0.0.1/", "headers": {"A": "${NO_SUCH_VARIABLE}"}},
    }
    with load(BUNDLE, settings={"servers": servers, "startup_timeout": 60}) as plugin:
        assert "there is no program ./later" in plugin.notices[0]
        assert "did you mean 'command'?" in plugin.notices[1]
        assert "NO_SUCH_VARIABLE, which is not set" in plugin.notices[2]
        with pytest.raises(ToolError, match=r"mute did not start in 0\.2 s"):
            plugin.call("mcp_call", tool="mute/x")
        for problem in ["did not start.*No such file"] * 4 + ["3 restarts didn't help"]:
            with pytest.raises(ToolError, match=problem):
                plugin.call("mcp_call", tool="absent/do")

        (workspace / "later").write_text(f"#!/bin/sh\nexec {' '.join(UNRULY)} --new")
        (workspace / "later").chmod(0o755)

        assert "absent: running" in plugin.command("/mcp restart absent")
        assert plugin.call("mcp_call", tool="absent/do", args={"how": "at last"}) == "at last"


def test_an_eager_server_starts_at_once_and_survives_a_slow_call():
    settings = {"command": SDK, "start": "eager", "timeout": 1.5, "startup_timeout": 60}
    with load(BUNDLE, settings={"servers": {"s": settings}}) as plugin:
        assert plugin.command("/mcp").startswith("s: running")
        before = plugin.call("mcp_call", tool="s/whoami")
        with pytest.raises(ToolError, match="did not run dawdle"):
            plugin.call("mcp_call", tool="s/dawdle")
        assert plugin.call("mcp_call", tool="s/whoami") == before


def test_image_paths_attach_only_from_the_servers_folder_or_the_temp_folder(workspace):
    elsewhere = Path(__file__).resolve()
    (workspace / "shot.png").touch()
    (workspace / "escape.png").symlink_to("/bin/sh")
    entry = {"command": "x", "timeout": 1, "startup_timeout": 1}
    result = {"content": [{"text": f"Saved 'shot.png', escape.png, {elsewhere} and missing.png."}]}

    assert convert(result, _read("s", entry, workspace)).images == [
        workspace.resolve() / "shot.png"
    ]
    assert not convert(result, _read("s", entry | {"attach_image_paths": False}, workspace)).images


def test_search_prefers_names_and_rare_words_and_gives_five():
    texts = {f"s/tool{n}": "works on a file" for n in range(9)}
    texts |= {"s/readFile": "returns contents", "s/cat": "read a file", "s/поиск": "ищет текст"}
    tools = {name: {"description": text, "schema": {}} for name, text in texts.items()}

    assert best("read files", tools)[:2] == ["s/readFile", "s/cat"]
    assert len(best("file", tools)) == 5
    assert (best("ТЕКСТ", tools), best("", tools), best("zebra", tools)) == (["s/поиск"], [], [])
