"""Logins, prompts, resources and sessions on the SDK's own server; faults in a server's lists."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from chi.client.view.completions import Completions
from chi.client.view.state import SessionState
from chi.core import paths
from chi.plugin import ChiError
from chi.plugin.testing import load
from plugins.mcp.results import convert
from plugins.mcp.settings import _read
from tests.support.harness import eventually
from tests.support.model_server import call
from tests.support.plugins import results, script

BUNDLE = paths.bundled("plugins") / "mcp"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def base():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, HERE / "garden_server.py", str(descriptor)]
        process = subprocess.Popen(command, pass_fds=[descriptor])
    with process:
        yield url
        process.kill()


def browse(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


def test_a_session_logs_in_and_uses_all_that_the_server_offers(chi, base):
    servers = {"garden": {"url": f"{base}/mcp", "startup_timeout": 60}}
    chi.configure(bundles={"mcp": {"servers": servers}})
    session = chi.new()
    assert "/mcp login garden" in chi.say(session, "/mcp")

    page = chi.say(session, "/mcp login garden").splitlines()[1]
    assert "go back to chi" in browse(page, follow_redirects=True).text
    eventually(lambda: "/garden:plan CROP [NOTE]" in chi.say(session, "/mcp"))
    assert (chi.state_dir / "plugins/mcp/login-garden.json").stat().st_mode & 0o777 == 0o600

    assert chi.say(session, "/garden:plan leeks it's by the gate") == "ok"
    assert chi.server.requests[-1].last == "Plan a bed of leeks. it's by the gate"
    chi.say(session, '/garden:plan "red kale" print("a  b")\n  C:\\new')
    assert chi.server.requests[-1].last == 'Plan a bed of red kale. print("a  b")\n  C:\\new'
    chi.say(session, r"""/garden:plan note='in May' "\"big\" leeks" """)
    assert chi.server.requests[-1].last == 'Plan a bed of "big" leeks. in May'
    assert chi.ask(session, "/garden:plan").detail == "usage: /garden:plan CROP [NOTE]"
    chi.say(session, 'What is in "@garden:shed://stock"?')
    assert "12 leeks" in chi.server.requests[-1].last
    missing = chi.ask(session, "And (see @garden:shed://none_(old))?")
    assert missing.exit_code == 1 and "none_(old) can't be attached" in missing.warnings[0]

    browse(f"{base}/forget")
    state, counting = SessionState(), call("mcp_call", tool="garden/count", args={"size": 2**21})
    with chi.client.events(session) as events:
        found, large = results(chi, session, call("find_mcp_tools", query="leeks"), counting)
        state.follow(next(iter(events)))
        assert any(getattr(event, "detail", "") == "1/2 first bed" for event in events)
    assert "Count before you sow." in found and large.startswith("xxx")
    assert ("@garden:shed://stock", "stock") in Completions(state).after("see @gard")[1]

    chi.client.stop(session)
    browse(f"{base}/forget")
    assert results(chi, session, call("mcp_call", tool="garden/count")) == ["x"]
    other = chi.new()
    assert results(chi, other, call("mcp_call", tool="garden/count")) == ["x"]
    chi.say(session, "/mcp logout garden")
    for each in (session, other):
        assert "wants a login" in results(chi, each, call("mcp_call", tool="garden/count"))[0]
    assert not (chi.state_dir / "plugins/mcp/login-garden.json").exists()


@pytest.mark.parametrize("cause", ["a login", "a forgotten session"])
def test_a_call_finishes_once_when_its_connection_is_replaced(chi, base, cause):
    def log_in():
        page = chi.say(session, "/mcp login garden").splitlines()[1]
        address = browse(page).headers["location"]
        assert chi.say(session, f"/mcp login garden {address}") == "logged in to garden"

    servers = {"garden": {"url": f"{base}/mcp", "startup_timeout": 60}}
    chi.configure(bundles={"mcp": {"servers": servers}})
    session = chi.new()
    log_in()
    script(chi.server, call("mcp_call", tool="garden/sow", args={"crop": cause}))
    with chi.client.events(session) as events:
        sent = chi.client.send(session, "go")
        assert any(getattr(event, "detail", "") == "1 waiting for rain" for event in events)

    if cause == "a login":
        log_in()
    else:
        browse(f"{base}/forget")
        assert "garden: running" in chi.say(session, "/mcp")
    browse(f"{base}/rain")

    assert chi.client.wait(sent, timeout=100).status == "answered"
    assert chi.server.requests[-1].last.endswith("\ntimes sown: 1")


def test_a_login_from_another_machine_and_the_older_transport(base):
    servers = {
        "garden": {"url": f"{base}/mcp"},
        "old": {"url": f"{base}/sse", "type": "sse"},
        "unsaid": {"url": f"{base}/sse"},
    }
    with load(BUNDLE, settings={"servers": servers, "startup_timeout": 60}) as plugin:
        assert plugin.call("mcp_call", tool="old/count") == "x"
        with pytest.raises(ChiError, match="set `type: sse`"):
            plugin.call("mcp_call", tool="unsaid/count")

        address = browse(plugin.command("/mcp login garden").splitlines()[1]).headers["location"]
        with pytest.raises(ChiError, match="no login waits"):
            plugin.command(f"/mcp login garden {address.replace('state=', 'state=x')}")
        assert plugin.command(f"/mcp login garden {address}") == "logged in to garden"
        assert plugin.call("mcp_call", tool="garden/count") == "x"


def test_faulty_entries_and_a_list_without_end_cost_no_tool(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    command = [sys.executable, "-S", str(HERE / "unruly_server.py"), "--sloppy"]
    with load(BUNDLE, settings={"servers": {"s": {"command": command}}}) as plugin:
        assert plugin.call("find_mcp_tools") == "The tools: s/hidden, s/do, s/bare, s/odd"
        assert plugin.call("mcp_call", tool="s/do", args={"how": "well"}) == "well"


@pytest.mark.parametrize(
    ("text", "data", "added"),
    [
        ("2 crops", {"leeks": 12}, '\n{"leeks": 12}'),
        ('{\n "leeks": 12}', {"leeks": 12}, ""),
        ("5", {"result": 5}, ""),
    ],
)
def test_structured_content_is_added_unless_the_text_holds_it(workspace, text, data, added):
    settings = _read("s", {"command": "x", "timeout": 1, "startup_timeout": 1}, workspace)
    result = {"content": [{"text": text}], "structuredContent": data}
    assert convert(result, settings).text == text + added
