"""What both protocol servers do with input that no SDK would send."""

import json
import signal

import pytest

from chi.frontends.jsonrpc import MAX_LINE_BYTES
from tests.support.editor import Wire


@pytest.mark.parametrize("command", ["acp", "mcp"])
def test_bad_lines_get_the_protocols_errors_and_the_server_goes_on(chi, command):
    wire = Wire(chi, command)
    known = {"acp": "session/new", "mcp": "tools/call"}[command]
    for line, code in [
        (b"{broken", -32700),
        (b"\xff\xfe\xfd", -32700),
        (b"[" * 100_000, -32700),
        ([], -32600),
        ({"id": 1}, -32600),
        ({"id": [], "method": "initialize"}, -32600),
        (b"x" * (MAX_LINE_BYTES + 10), -32600),
        ({"id": 1, "method": "no/such\ud800"}, -32601),
        ({"id": 1, "method": known, "params": [1]}, -32602),
        ({"id": 1, "method": known, "params": {"cwd": "relative", "name": "none"}}, -32602),
    ]:
        wire.write(line)
        assert wire.response()["error"]["code"] == code
    for ignored in (b"", {"method": "no/such"}, {"id": 99, "result": {}}):
        wire.write(ignored)
    wire.write(b'\xef\xbb\xbf{"id": 0, "method": "initialize", "params": {}}\r')
    assert json.loads(wire.process.stdout.readline())["id"] == 0
    wire.process.send_signal(signal.SIGTERM)
    assert chi.finish(wire.process) == (0, "", "")


@pytest.mark.parametrize("command", ["acp", "mcp"])
def test_a_client_that_stops_reading_is_no_error(chi, command):
    wire = Wire(chi, command)
    wire.process.stdout.close()
    wire.start(1, "initialize")
    wire.process.stdin.close()
    assert (wire.process.wait(30), wire.process.stderr.read()) == (0, b"")


def test_a_session_that_is_not_there_is_not_found(chi):
    wire = Wire(chi, "acp")
    for method in ("session/load", "session/prompt", "session/close"):
        assert wire.call(method, sessionId="../none")["error"]["code"] == -32002


def test_initialize_loads_nothing_heavy(chi):
    request = '{"id": 1, "method": "initialize"}\n'
    result = chi.run("acp", stdin=request, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.json["result"]["protocolVersion"] == 1 and "click" in loaded
    assert not loaded & {"asyncio", "yaml", "chi.client.connection", "chi.config.load"}
