"""Connections, keys, redirects, TLS and proxies."""

import asyncio
import gc
import select
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from urllib.request import getproxies_environment

import pytest
import truststore

from chi.core.errors import ModelError
from chi.core.proxy import only_proxy_for, proxy_for
from chi.core.tls import tls_context
from chi.models.http import server as server_module
from chi.models.http.httpx_transport import HttpxTransport
from chi.models.http.plain_transport import PlainTransport
from chi.models.http.transport import HttpRequest
from tests.support.model_calls import Caller
from tests.support.model_server import ModelServer, Reply

KEY = "sk-test-0123456789"
KEYED = {"api_key_env": "MY_KEY"}


@pytest.fixture(params=["plain", "httpx"])
def either_transport(request, monkeypatch):
    if request.param == "httpx":
        monkeypatch.setattr(server_module, "transport_for", lambda url: HttpxTransport(None))


def refusal(url, host=None):
    with Caller(url, host) as model, pytest.raises(ModelError) as raised:
        model.ask()
    return raised.value


def test_one_connection_is_kept_and_a_broken_one_is_replaced(server, either_transport):
    server.script = ["1", Reply(status=503), "2", Reply("x" * 99, cut="drop"), "3"]
    with Caller(server.url) as model:
        assert [model.ask(session_id="s1").text for _ in range(3)] == ["1", "2", "3"]

    peers = [request.peer for request in server.requests]
    assert len(set(peers[:4])) == 1 and peers[4] != peers[0]
    headers = server.requests[0].headers
    assert (headers["session-id"], headers["user-agent"][:4]) == ("s1", "chi/")
    assert "authorization" not in headers


def test_a_server_that_restarted_costs_no_retry():
    with ModelServer() as first, Caller(first.url, retry={"max": 0}) as model:
        model.ask()
        first.close()
        with ModelServer(["again"], port=first.port):
            assert model.ask().text == "again"


def test_canceling_closes_the_request(either_transport):
    async def scenario():
        arrived, closed = asyncio.Event(), asyncio.Event()

        async def handle(reader, writer):
            if (await reader.read(4)) == b"POST":
                arrived.set()
                await reader.read()
                closed.set()
            writer.close()

        async with await asyncio.start_server(handle, sock=listener), asyncio.timeout(30):
            call = asyncio.create_task(model.complete())
            await arrived.wait()
            call.cancel()
            await closed.wait()

    listener = socket.create_server(("127.0.0.1", 0))
    with Caller(f"http://127.0.0.1:{listener.getsockname()[1]}/v1") as model:
        model.run(scenario())


def test_a_refused_connection_says_so(either_transport):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "refused" in str(refusal(f"http://127.0.0.1:{unused.getsockname()[1]}/v1"))


def test_a_key_is_sent_but_never_shown(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", f" {KEY}\n")
    server.script = [
        Reply(f"bad key {KEY}", status=500),
        Reply(raw=f'{{"error": "no {KEY}"}}'),
        Reply(f"wrong: {KEY}", status=401),
    ]
    with Caller(server.url, KEYED) as model, pytest.raises(ModelError) as raised:
        model.ask()

    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert len(model.events) == 2
    assert KEY not in f"{raised.value} {model.events}"
    assert "MY_KEY" in str(raised.value) and "chi sessions restart" in str(raised.value)


@pytest.mark.parametrize("value", ["", f"{KEY}\nX: y", f"{KEY}é"])
def test_an_unusable_key_fails_before_any_request(server, monkeypatch, value):
    monkeypatch.setenv("MY_KEY", value)
    error = refusal(server.url, KEYED)

    assert (error.kind, server.requests) == ("auth", [])
    assert "MY_KEY" in str(error) and KEY not in str(error)


def test_a_redirect_is_followed_only_on_the_same_server(server, monkeypatch, either_transport):
    monkeypatch.setenv("MY_KEY", KEY)
    with ModelServer() as other:
        server.script = [
            Reply(raw="", status=307, headers={"Location": "/v2/chat/completions"}),
            Reply(raw="", status=307, headers={"Location": f"{other.url}/chat/completions"}),
        ]
        error = refusal(server.url, KEYED)

    assert [request.path[:3] for request in server.requests] == ["/v1", "/v2"]
    assert other.requests == []
    assert f"redirects to http://127.0.0.1:{other.port}" in str(error)


def test_a_base_without_v1_gets_a_hint(server):
    server.script = [Reply(status=404)]

    assert "end in /v1" in str(refusal(server.url.removesuffix("/v1")))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_checks_the_certificate(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ModelServer(["secure"]) as server:
        url = server.url.replace("http:", "https:")
        listener = server._server
        accept = listener.get_request

        def accept_with_tls():
            connection, peer = accept()
            return context.wrap_socket(connection, server_side=True), peer

        listener.get_request = accept_with_tls
        assert "bad certificate" in str(refusal(url))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with Caller(url) as model:
            assert model.ask().text == "secure"


def test_a_proxy_carries_requests_to_other_machines(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("no_proxy", "")
    with Caller("http://model.test/v1") as model:
        assert model.ask().text == "ok"

    assert server.requests[0].path == "http://model.test/v1/chat/completions"


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("http://localhost:1/v1", False),
        ("http://127.0.0.2:1/v1", False),
        ("http://[::1]:1/v1", False),
        ("https://llm.corp.test/v1", False),
        ("http://10.1.2.3/v1", False),
        ("http://box:81/v1", False),
        ("http://box:82/v1", True),
        ("https://notcorp.test/v1", True),
    ],
)
def test_which_addresses_go_direct(monkeypatch, url, proxied):
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.test, 10.0.0.0/8,box:81")

    assert proxy_for(url) == ("http://proxy.test:3128" if proxied else None)


def test_plain_http_loads_no_httpx(server):
    script = f"""
import sys
from tests.support.model_calls import Caller
with Caller({server.url!r}) as model:
    print(model.ask().text, *{{"httpx", "httpcore", "anyio", "rich", "email"}} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert result.stdout == "ok\n", result.stderr


def test_a_library_that_reads_the_variables_gets_the_same_verdict(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks://proxy.test:1080")
    monkeypatch.setenv("no_proxy", "10.0.0.0/8")

    with only_proxy_for("https://hub.test"):
        assert getproxies_environment()["all"] == "socks5://proxy.test:1080"
    assert "all" not in getproxies_environment()
    with only_proxy_for("https://10.1.2.3"):
        assert not {"all", "https"} & getproxies_environment().keys()
    assert getproxies_environment()["https"] == "socks://proxy.test:1080"


def test_a_socks_proxy_as_desktops_name_it(server, monkeypatch):
    asked = []

    def relay(listener):
        with (
            listener.accept()[0] as client,
            socket.create_connection(("127.0.0.1", server.port)) as to,
        ):
            client.recv(99), client.sendall(b"\5\0")
            asked.append(client.recv(999))
            client.sendall(b"\5\0\0\1" + bytes(6))
            while data := (side := select.select([client, to], [], [])[0][0]).recv(65536):
                (to if side is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, args=(listener,), daemon=True)
        thread.start()
        for name in ("http_proxy", "no_proxy"):
            monkeypatch.setenv(name, "")
        monkeypatch.setenv("all_proxy", f"socks://127.0.0.1:{listener.getsockname()[1]}")
        with Caller("http://model.test/v1") as model:
            assert model.ask().text == "ok"
        thread.join()
    assert b"model.test" in asked[0]


# httpcore leaves the socket of a failed handshake to the collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_socks_proxy_that_hangs_up_is_named():
    async def hang_up(reader, writer):
        await reader.read(99)
        writer.close()

    async def ask():
        async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as proxy:
            transport = HttpxTransport(f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            async with transport.open(HttpRequest("GET", "http://model.test/", {}, b"", 5)):
                pass

    with pytest.raises(ConnectionError, match="SOCKS proxy"):
        asyncio.run(ask())
    gc.collect()


def test_the_systems_certificates_are_trusted(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert isinstance(tls_context(), truststore.SSLContext)


def test_chunks_that_came_together_are_one_piece_and_a_broken_one_fails_after_them():
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        writer.write(head + b"1\r\na\r\n1\r\nb\r\n?\r\n")
        writer.close()

    async def scenario():
        async with await asyncio.start_server(handle, "127.0.0.1") as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with PlainTransport().open(HttpRequest("GET", url, {}, b"", 30)) as response:
                assert await anext(response.chunks) == b"ab"
                with pytest.raises(ConnectionError):
                    await anext(response.chunks)

    asyncio.run(scenario())
