"""The HTTP proxy that is a confined command's only way out. It never looks inside TLS."""

from __future__ import annotations

import asyncio
import socket
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from chi.core.errors import ChiError, describe
from chi.core.proxy import proxy_for
from chi.core.threads import in_thread
from chi.workspace.hosts import LOCALHOST, NetworkHost
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.relay import Stream, connected, join

_CONNECT_SECONDS = 30
_MAX_BODY_BYTES = 1 << 20
_HOP_HEADERS = (b"proxy-", b"connection:", b"keep-alive:")


class Broker(Protocol):
    """Decides for one command. Each method raises a `ChiError` that says why not."""

    async def admit(self, host: NetworkHost, client_port: int) -> None: ...

    async def answer(self, path: str, body: bytes) -> bytes:
        """Answer a request that is for chi itself, such as one for a signature."""


def proxy_variables(port: int, env: Mapping[str, str]) -> dict[str, str]:
    url, direct = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1,0.0.0.0"
    usual = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url) | {"no_proxy": direct}
    # These programs ignore the usual proxy variables unless told otherwise.
    java = " ".join(
        f"-D{at}.proxyHost=127.0.0.1 -D{at}.proxyPort={port}" for at in ("http", "https")
    )
    own = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTPS_PROXY": url}
    own["GRADLE_OPTS"] = f"{env.get('GRADLE_OPTS', '')} {java}".strip()
    return usual | {name.upper(): value for name, value in usual.items()} | own


async def serve(broker: Broker, shared: Namespaces | None, client: Stream) -> None:
    """One connection. `localhost` is that of the `shared` network, if the command is in one."""
    try:
        server = await _open(broker, shared, client)
    except ChiError as error:
        _reply(client[1], "403 Forbidden by chi's sandbox", f"{error}\n".encode())
    except (ValueError, asyncio.LimitOverrunError) as error:
        _reply(client[1], "400 Bad Request", f"{error}\n".encode())
    except OSError as error:
        _reply(client[1], "502 Bad Gateway", f"{describe(error)}\n".encode())
    else:
        if server:
            await join(client, server)


async def _open(broker: Broker, shared: Namespaces | None, client: Stream) -> Stream | None:
    """The server that the client asks for; None if chi has answered by itself."""
    reader, writer = client
    first, *headers = (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
    method, target, version = first.decode("ascii").split()
    if target.startswith("/"):
        body = await reader.readexactly(_content_length(headers))
        _reply(writer, "200 OK", await broker.answer(target, body))
        return None
    is_tunnel = method == "CONNECT"
    url = urlsplit(f"https://{target}" if is_tunnel else target)
    host = NetworkHost.of(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
    upstream = proxy_for(f"{url.scheme}://{host.authority}")
    if host.name == LOCALHOST and shared:
        server = await connected(shared.new_socket(), host.port)
    else:
        await broker.admit(host, writer.get_extra_info("peername")[1])
        async with asyncio.timeout(_CONNECT_SECONDS):
            server = await _reach(host, upstream, tunnel=is_tunnel)
    if is_tunnel:
        writer.write(_head(b"HTTP/1.1 200 Connection established"))
        return server
    kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
    if upstream and upstream.startswith("http"):
        kept += _login_for(upstream)
    else:
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    # One request to a connection, as the next might be for another host.
    server[1].write(_head(f"{method} {target} {version}".encode(), *kept, b"Connection: close"))
    return server


def _head(*lines: bytes) -> bytes:
    return b"\r\n".join([*lines, b"", b""])


def _content_length(headers: list[bytes]) -> int:
    lengths = [int(line[15:]) for line in headers if line.lower().startswith(b"content-length:")]
    if not lengths or lengths[0] > _MAX_BODY_BYTES:
        raise ValueError("this is the proxy of chi's sandbox, and serves no pages")
    return lengths[0]


def _reply(writer: asyncio.StreamWriter, status: str, body: bytes) -> None:
    length = b"Content-Length: %d" % len(body)
    writer.write(_head(f"HTTP/1.1 {status}".encode(), length, b"Connection: close") + body)


async def _reach(host: NetworkHost, upstream: str | None, *, tunnel: bool) -> Stream:
    """`upstream` is the user's own proxy."""
    if upstream is None:
        return await _connect(host)
    url = urlsplit(upstream)
    is_tls = url.scheme == "https"
    stream = await asyncio.open_connection(
        url.hostname, url.port or (443 if is_tls else 80), ssl=is_tls
    )
    try:
        if url.scheme.startswith("socks"):
            await _ask_socks_proxy(stream, host, upstream)
        elif tunnel:
            where = host.authority.encode()
            stream[1].write(
                _head(b"CONNECT %s HTTP/1.1" % where, b"Host: " + where, *_login_for(upstream))
            )
            status = (await stream[0].readuntil(b"\r\n\r\n")).partition(b"\r\n")[0]
            if status.split()[1:2] != [b"200"]:
                raise OSError(f"your own proxy said {status.decode(errors='replace')}")
    except BaseException:
        stream[1].close()
        raise
    return stream


async def _connect(host: NetworkHost) -> Stream:
    """The name is looked up only now, as a look-up alone can carry data out."""
    found = await in_thread(lambda: socket.getaddrinfo(host.name, None, type=socket.SOCK_STREAM))
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if near := [at for at in addresses if not host.may_lead_to(ip_address(at))]:
        raise ChiError(f"{host.name} leads to {near[0]}; connect to that address by its number")
    for address in addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS / 10):
                return await asyncio.open_connection(address, host.port)
    return await asyncio.open_connection(addresses[-1], host.port)


def _login_for(proxy: str) -> list[bytes]:
    url = urlsplit(proxy)
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
    return [b"Proxy-Authorization: Basic " + b64encode(login)] if url.username else []


async def _ask_socks_proxy(stream: Stream, host: NetworkHost, proxy: str) -> None:
    from socksio import SOCKSError, socks5

    url, connection = urlsplit(proxy), socks5.SOCKS5Connection()

    async def exchange(request: Any) -> Any:
        connection.send(request)
        stream[1].write(connection.data_to_send())
        return connection.receive_data(await stream[0].read(4096))

    methods = socks5.SOCKS5AuthMethod
    method = methods.USERNAME_PASSWORD if url.username else methods.NO_AUTH_REQUIRED
    try:
        await exchange(socks5.SOCKS5AuthMethodsRequest([method]))
        if url.username:
            login = unquote(url.username).encode(), unquote(url.password or "").encode()
            await exchange(socks5.SOCKS5UsernamePasswordRequest(*login))
        command = socks5.SOCKS5Command.CONNECT
        reply = await exchange(
            socks5.SOCKS5CommandRequest.from_address(command, (host.name, host.port))
        )
    except SOCKSError as error:
        raise OSError(f"your own proxy broke off: {error}") from error
    if reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
        raise OSError(f"your own proxy said {reply.reply_code.name}")
