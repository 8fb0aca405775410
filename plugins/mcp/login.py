"""OAuth login.

The SDK runs the flow; this stores its tokens and receives the browser's redirect.
"""

import asyncio
import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)

from chi.plugin import ToolError
from chi.plugin.helpers import in_thread, one_line, read_json_object, write_json

from .settings import ServerSettings

_PATH = "/callback"
_PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can go back to chi now.\n"


class Tokens:
    """The SDK's `TokenStorage`, in an owner-only file. The tokens are valid for one URL."""

    def __init__(self, path: Path, url: str, saved: dict[str, Any]) -> None:
        self._path, self._saved = path, saved | {"url": url}

    def reread(self) -> bool:
        """Read the file again, and return whether another session has changed the tokens."""
        before, found = self._saved, read_json_object(self._path)
        if found.get("url") != before["url"]:
            found = {key: value for key, value in before.items() if key != "tokens"}
        self._saved = found
        return found.get("tokens") != before.get("tokens")

    def tokens(self) -> OAuthToken | None:
        with suppress(KeyError, ValueError):
            return OAuthToken.model_validate(self._saved["tokens"])
        return None

    def client(self) -> OAuthClientInformationFull | None:
        with suppress(KeyError, ValueError):
            return OAuthClientInformationFull.model_validate(self._saved["client"])
        return None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens()

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._saved["tokens"] = tokens.model_dump(mode="json")
        write_json(self._path, self._saved)

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client()

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        """Keep the client until tokens are saved, so a failed login leaves the last one intact."""
        self._saved["client"] = client_info.model_dump(mode="json")


class _SharedLogin(OAuthClientProvider):
    """A login that all sessions share through one file, which each request reads again."""

    def __init__(self, url: str, tokens: Tokens) -> None:
        super().__init__(url, _client(0), tokens)
        self._file = tokens

    def async_auth_flow(self, request: Any) -> Any:
        if self._file.reread():
            context = self.context
            context.clear_tokens()
            context.current_tokens, context.client_info = self._file.tokens(), self._file.client()
        return super().async_auth_flow(request)


def saved_login(path: Path, settings: ServerSettings) -> OAuthClientProvider | None:
    """Return the saved login, if any. It renews its tokens, but never asks the user."""
    saved = read_json_object(path)
    if saved.get("url") != settings.url:
        return None
    return _SharedLogin(settings.url, Tokens(path, settings.url, saved))


def _client(port: int) -> OAuthClientMetadata:
    return OAuthClientMetadata.model_validate(
        {
            "client_name": "chi",
            "redirect_uris": [f"http://127.0.0.1:{port}{_PATH}"],
            "token_endpoint_auth_method": "none",
        }
    )


class Login:
    """One login attempt. `page` resolves to the address for the user to open."""

    def __init__(self, path: Path, settings: ServerSettings) -> None:
        self._path, self._settings = path, settings
        loop = asyncio.get_running_loop()
        self.page: asyncio.Future[str] = loop.create_future()
        self._answer: asyncio.Future[dict[str, str]] = loop.create_future()
        self._listener: asyncio.Server | None = None

    async def __aenter__(self) -> OAuthClientProvider:
        settings = self._settings
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", settings.login_port)
        client = _client(self._listener.sockets[0].getsockname()[1])
        known = client.model_dump(mode="json") | {"client_id": settings.client_id}
        tokens = Tokens(self._path, settings.url, {"client": known} if settings.client_id else {})
        return OAuthClientProvider(settings.url, client, tokens, self._show, self._code)

    async def __aexit__(self, *_: object) -> None:
        if self._listener:
            self._listener.close()

    def hear(self, address: str) -> bool:
        """Take the address that the browser was redirected to, if it belongs to this login."""
        parts = urlsplit(address)
        answer = dict(parse_qsl(parts.query))
        state = dict(parse_qsl(urlsplit(self.page.result()).query)) if self.page.done() else {}
        if self._answer.done() or not state or answer.get("state") != state.get("state"):
            return False
        self._answer.set_result(answer)
        return True

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, IndexError, EOFError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            is_ours = self.hear(head.decode().split()[1])
            writer.write(_PAGE if is_ours else b"HTTP/1.1 404 Not Found\r\n\r\n")
        writer.close()

    async def _show(self, address: str) -> None:
        if self.page.done() or urlsplit(address).scheme not in ("http", "https"):
            raise ToolError("it names no login page that chi can use")
        self.page.set_result(address)

    async def _code(self) -> AuthorizationCodeResult:
        answer = await self._answer
        if "code" not in answer:
            why = answer.get("error_description") or answer.get("error") or "no reason was given"
            raise ToolError(f"the login was refused: {one_line(why, 200)}")
        return AuthorizationCodeResult.model_validate(answer)


async def open_browser(address: str) -> None:
    """Open a browser, but only on a desktop.

    Elsewhere Python would start an unseen text browser.
    """
    if sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        await in_thread(lambda: webbrowser.open(address))
