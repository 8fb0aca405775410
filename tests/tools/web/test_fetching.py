"""Every name here resolves, by a fake resolver, to this test's own server."""

import asyncio
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest

from chi.core.errors import ToolError
from chi.tools.web import fetching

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
        return asyncio.run(fetching.fetch(url, self.resolve, lambda at: str(at) == PUBLIC))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append((self.headers["Host"].partition(":")[0], self.path))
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


def test_through_a_worker(site, agent, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from chi.tools.web.fetching import fetch\n"
        f"fetch.__defaults__ = {NAMES!r}.__getitem__, lambda at: str(at) == {PUBLIC!r}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    site.pages["/short"] = 200, {"Content-Type": "text/html"}, b"<p>Hello"
    site.pages["/long"] = 200, {"Content-Type": "text/html"}, b"<p>word" * 20000 + b"<p>end"
    site.pages["/out"] = 302, {"Location": site.url("inner.test", "/short")}, b""

    def use(path):
        return agent.use("web_fetch", url=site.url("public.test", path))

    assert use("/short") == "Hello"
    assert "full_output=" in (ends := use("/long")) and ends.endswith("word\nend")
    assert use("/out").startswith("Error: refused: inner.test is a private or local address")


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
            asyncio.run(fetching.fetch(f"http://{host}/", lambda at: [at], lambda _: True))


def test_a_download_is_bounded(site, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_BYTES", 100)
    site.pages["/big"] = 200, {"Content-Type": "text/plain"}, b"x" * 1000
    assert site.fetch("/big").startswith("x" * 100 + "\n[only the first")


def test_which_addresses_are_public():
    private = """127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1
    :: ::1 fe80::1 fc00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"""
    assert [text for text in private.split() if fetching.is_public(ip_address(text))] == []
    assert all(fetching.is_public(ip_address(text)) for text in ("11.0.0.1", "2a00::1"))
