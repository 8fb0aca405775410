import os
import re
import signal
import socket

import httpx
import pytest

from chi.client import web_access
from chi.core.errors import ChiError
from chi.frontends.web import network


def test_it_serves_until_ctrl_c_and_a_second_only_prints_a_link(chi):
    (chi.workspace / ".git").mkdir()
    process = chi.start("web", "--port", 0)
    line = process.stdout.readline().decode()
    url, port, folder = re.match(r"chi web: (\S+:(\d+)/)\?dir=(.+)#/\?code=", line).groups()
    assert folder == str(chi.workspace)
    second = chi.here("web", "--port", port, "--scope", "all")
    assert second.code == 0 and f"(pid {process.pid})\nchi web: {url}#/?code=" in second.out

    headers = {"authorization": f"Bearer {web_access.token()}"}
    with httpx.stream("GET", f"{url}api/events", headers=headers, trust_env=False) as stream:
        lines = stream.iter_lines()
        assert next(lines) == "event: snapshot"
        process.send_signal(signal.SIGINT)
        result = chi.finish(process)
    assert (result.code, result.err) == (130, "")


def test_slash_web_starts_a_server_if_it_must(chi, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        chi.configure(web={"port": port})
        assert "the port is taken; try another --port" in chi.here("web").err
    monkeypatch.setattr(web_access, "open_browser", lambda url: False)
    told = web_access.open_page("/s/abc")
    pid = web_access.running_server()["pid"]
    try:
        assert f"kill {pid} stops it\nhttp://127.0.0.1:{port}/#/s/abc?code=" in told
        assert "kill" not in web_access.open_page("/s/abc")
    finally:
        os.kill(pid, signal.SIGKILL)


def test_refusals(chi, monkeypatch):
    assert "looks like https://" in chi.here("web", "--public-url", "example.org").err
    proxied = chi.here("web", "--public-url", "https://example.org", "--trust-loopback")
    assert "everyone who reaches the proxy" in proxied.err
    monkeypatch.setenv("CHI_PARENT_SESSION", "abc")
    assert "approve its own calls" in chi.here("web").err


def test_choosing_addresses(monkeypatch):
    own = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("wg0", "10.9.0.2")]
    monkeypatch.setattr(network, "own_addresses", lambda: own)
    with pytest.raises(ChiError, match="no private IPv4"):
        network.choose_addresses("lan", print)
    own += [("eth0", "192.168.1.5"), ("wlan0", "10.0.0.7"), ("eth1", "100.64.0.1")]
    for wanted, lan, warning in [
        ("LAN", "192.168.1.5", "10.0.0.7"),
        ("100.64.0.1", "100.64.0.1", "not a private"),
        ("0.0.0.0", None, "loopback only"),
    ]:
        warnings = []
        assert network.choose_addresses(wanted, warnings.append) == ("127.0.0.1", lan)
        assert warning in warnings[0]
