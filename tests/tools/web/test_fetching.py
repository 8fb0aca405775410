"""Every name here resolves, by a fake resolver, to this test's own server."""

import asyncio
import json
import os
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest

from chi.core.errors import ToolError
from chi.tools.web import fetching
from chi.workspace.hosts import NetworkHost, is_public
from tests.support.agent import Agent

# Two spellings of one address: the tests count the first as public, and the second as private.
PUBLIC, PRIVATE = "127.0.0.1", "::ffff:127.0.0.1"
NAMES = {"public.test": [PUBLIC], "inner.test": [PRIVATE], "both.test": [PUBLIC, PRIVATE]}
PAGE = """<title>T</title><style>p {}</style><script>alert(1)</script><h1>Café</h1>
<p>One <b>bold</b>
   word &amp; more<br>next</p><!-- no --><p hidden>no</p><pre>  a\n    b</pre>
<table><tr><td>1<td>2</table>"""


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((PUBLIC, 0), Handler)
        self.pages, self.visits, self.lookups = {}, [], []

    def url(self, host, path):
        return f"http://{host}:{self.server_port}{path}"

    def resolve(self, host):
        self.lookups.append(host)
        if host not in NAMES:
            raise OSError("no such name")
        return NAMES[host]

    def fetch(self, path, host="public.test"):
        url = self.url(host, path) if path.startswith("/") else path
        return asyncio.run(fetching.fetch(url, admitting(PUBLIC.__eq__), self.resolve))


def admitting(is_fine):
    async def permits(address):
        return is_fine(str(address))

    async def admit(host):
        return permits

    return admit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append((self.headers["Host"].partition(":")[0], self.path))
        self.server.last_headers = self.headers
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_page_is_followed_to_its_visible_text(site):
    site.pages["/a"] = 302, {"Location": "b"}, b""
    site.pages["/b"] = 200, {"Content-Type": "text/html; charset=latin-1"}, PAGE.encode("latin-1")

    assert site.fetch("/a") == "T\nCafé\nOne bold word & more\nnext\n  a\n    b\n1\t2"
    assert site.visits == [("public.test", "/a"), ("public.test", "/b")]
    # One lookup a hop: the connection can't be given a different answer from the check.
    assert site.lookups == ["public.test"] * 2


def test_private_addresses_are_refused_at_every_hop(site):
    site.pages["/out"] = 301, {"Location": site.url("inner.test", "/secret")}, b""
    for path, host in (
        ("/secret", "inner.test"),
        ("/secret", "both.test"),
        ("/out", "public.test"),
    ):
        with pytest.raises(ToolError, match=r"refused: \w+\.test is a private or local address"):
            site.fetch(path, host)
    assert site.visits == [("public.test", "/out")]


def test_through_a_worker_each_host_is_a_question(site, chi):
    site.pages["/short"] = 200, {"Content-Type": "text/html"}, b"<p>Hello"
    site.pages["/long"] = 200, {"Content-Type": "text/html"}, b"<p>word" * 20000 + b"<p>end"
    site.pages["/out"] = 302, {"Location": "http://elsewhere.test/"}, b""
    agent, own = Agent(chi, read_only=True, approve="ask"), partial(site.url, PUBLIC)

    question = agent.asked("web_fetch", url=own("/short"))
    assert question["text"].startswith(f"web_fetch wants localhost:{site.server_port}\n")
    assert "the user refused" in agent.answer("Deny") and not site.visits
    agent.asked("web_fetch", url=own("/short"))
    assert agent.answer("Allow for this session") == "Hello"
    ends = agent.use("web_fetch", url=own("/long"))
    assert "full_output=" in ends and ends.endswith("word\nend")
    assert agent.asked("web_fetch", url=own("/out"))["header"] == "Allow elsewhere.test?"
    assert "the user refused elsewhere.test" in agent.answer("Deny")

    chi.configure(sandbox={"enabled": False})
    unconfined = Agent(chi)
    assert unconfined.asked("web_fetch", url=own("/short"))["approval"]["rule"] == "sandbox-host"
    assert unconfined.answer("Allow once") == "Hello"


def test_entries_of_the_list_of_hosts():
    entries = ["Example.test.", "*.cdn.test", "db.test:5432", "127.0.0.1:8000", "https://u.test/x"]
    allowed = "example.test:22 a.b.cdn.test:443 db.test:5432 localhost:8000 u.test:443"
    refused = "a.example.test:443 cdn.test:443 xcdn.test:443 db.test:443 localhost:8001"
    for text in (*allowed.split(), *refused.split()):
        host = NetworkHost.of(text.split(":")[0], int(text.split(":")[1]))
        assert host.is_in(entries) == (text in allowed.split()), text
    assert NetworkHost("a.test", 80).is_in(["*"]) and not NetworkHost("localhost", 80).is_in(["*"])
    leads = [
        NetworkHost("a.test", 80).may_lead_to(ip_address(at))
        for at in ("10.0.0.1", "::1", "fe80::1")
    ]
    assert leads == [True, False, False]


def test_search_is_offered_only_with_a_provider(site, chi, server, monkeypatch):
    assert "unknown tool" in Agent(chi).use("web_search", query="a")
    assert "web_search(" not in str(server.requests[-1].json["tools"])
    chi.configure(search={"url": site.url(PUBLIC, "/")})
    agent = Agent(chi)
    result = {"title": "A <b>café</b>", "url": "https://a.test/", "content": "One\ntwo"}
    for reply, status, said in (
        ({"results": [result, {}]}, 200, "1. A café\nhttps://a.test/\nOne two"),
        ({"results": []}, 200, "No results."),
        ({"results": [], "unresponsive_engines": [["x", "timeout"]]}, 200, "engines failed"),
        ("<html>", 200, "no JSON results"),
        ({}, 403, "`json` in search.formats"),
    ):
        site.pages["/search?q=a%26b&format=json"] = status, {}, json.dumps(reply).encode()
        assert said in agent.use("web_search", query="a&b")
    assert "web_search(query)" in str(server.requests[-1].json["tools"])

    monkeypatch.setenv("SEARCH_KEY", "a-search-key")
    chi.configure(search={"provider": "brave", "api_key_env": "SEARCH_KEY"})
    found = json.dumps({"web": {"results": [{**result, "description": "Three"}]}}).encode()
    site.pages["/res/v1/web/search?q=a"] = 200, {}, found
    assert Agent(chi).use("web_search", query="a").endswith("/\nThree")
    assert site.last_headers["X-Subscription-Token"] == "a-search-key"


def test_failures_are_named(site):
    site.pages["/loop"] = 302, {"Location": "/loop"}, b""
    site.pages["/file"] = 302, {"Location": "file:///nothing"}, b""
    site.pages["/image"] = 200, {"Content-Type": "image/png"}, b"x"
    for path, problem in {
        "/loop": "redirects more than 5 times",
        "/file": "not an http:// or https:// URL",
        "/image": "is image/png, not text",
        "/gone": "HTTP 404 Not Found",
        "public.test/page": "not an http:// or https:// URL",
        "http://nowhere.test/": "could not resolve nowhere.test",
        "http://public.test:port/": "could not fetch",
    }.items():
        with pytest.raises(ToolError, match=problem):
            site.fetch(path)


def test_no_proxy_may_hold_a_range(site, monkeypatch):
    # Loopback always goes direct, so only the choice is looked at, and nothing is sent.
    def transport(context, proxy):
        raise LookupError(proxy or "direct")

    monkeypatch.setattr(fetching.httpx, "AsyncHTTPTransport", transport)
    monkeypatch.setenv("http_proxy", "socks://proxy.test:1080")
    monkeypatch.setenv("no_proxy", "192.0.2.0/25")
    for host, route in (("192.0.2.1", "direct"), ("192.0.2.200", "socks5://proxy.test")):
        with pytest.raises(LookupError, match=route):
            asyncio.run(fetching.fetch(f"http://{host}/", admitting(bool), lambda at: [at]))


def test_a_download_is_bounded(site, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_BYTES", 100)
    site.pages["/big"] = 200, {"Content-Type": "text/plain"}, b"x" * 1000
    assert site.fetch("/big").startswith("x" * 100 + "\n[only the first")


def test_which_addresses_are_public():
    private = """127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1
    :: ::1 fe80::1 fc00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"""
    assert [text for text in private.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("11.0.0.1", "2a00::1"))
