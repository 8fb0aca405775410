"""The access check before every route. All but the page's files and login need the token."""

from __future__ import annotations

import hmac
import re
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chi.client import web_access
from chi.frontends.web.options import WebOptions
from chi.frontends.web.replies import reply

REALM = 'Bearer realm="chi-web"'
_COOKIE, _COOKIE_SECONDS = "chi_token", 400 * 86400
# The page's own files hold nothing of the user's, and must load to ask for the token.
_PAGE_FILE = re.compile(r"/|/page/[\w/-]+\.(js|css|svg)")
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def is_token(given: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), web_access.token().encode())


class AuthMiddleware:
    def __init__(self, app: ASGIApp, options: WebOptions) -> None:
        self._app, self._options = app, options
        public = urlsplit(options.public_url.lower())
        self._public_origin = f"{public.scheme}://{public.netloc}" if public.netloc else None
        self._base = urlsplit(options.public_url).path.rstrip("/")
        self._hosts = {"127.0.0.1", "[::1]", "localhost", options.lan, _name(public.netloc)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-store")
            await send(message)

        # A proxy may or may not strip its base path.
        if self._base and scope["path"].startswith(f"{self._base}/"):
            scope = {**scope, "path": scope["path"].removeprefix(self._base)}
        is_page = scope.get("method") in ("GET", "HEAD") and _PAGE_FILE.fullmatch(scope["path"])
        instead = self._judge(HTTPConnection(scope), bool(is_page))
        if instead is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await instead(scope, receive, send_with_headers)

    def _judge(self, request: HTTPConnection, is_page: bool) -> Response | None:
        """Return a refusal or a redirect, or None to let the request through."""
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        is_local = bool(request.client and ip_address(request.client.host).is_loopback)
        if not (_name(host) in self._hosts - {None, ""} if host else is_local):
            detail = "this Host is not allowed; behind a proxy, start chi web with --public-url"
            return reply({"error": "forbidden", "detail": detail}, 403)
        if self._base and path == self._base:
            return RedirectResponse(f"{self._base}/", 308)
        if is_page:
            has_token = path == "/" and is_token(request.query_params.get("token", ""))
            return _signed_in(request, is_local) if has_token else None
        origin = request.headers.get("origin", f"http://{host}").lower()
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign or origin not in (f"http://{host}", self._public_origin):
            return reply({"error": "cross_origin", "detail": "another site sent this"}, 403)
        is_login = (request.scope.get("method"), path) == ("POST", "/api/login")
        if is_login or (is_local and self._options.trust_loopback) or _has_token(request):
            return None
        detail = "send the token in chi's web-token file as Authorization: Bearer TOKEN"
        return reply({"error": "unauthorized", "detail": detail}, 401, {"www-authenticate": REALM})


def _name(host: str) -> str:
    return re.sub(r":\d+$", "", host)


def _has_token(request: HTTPConnection) -> bool:
    """Look for the token in a header, a cookie or, for a browser's socket, a subprotocol."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = [one.removeprefix("token.") for one in request.scope.get("subprotocols", ())]
    offered += [
        bearer.strip() if scheme.lower() == "bearer" else "",
        request.cookies.get(_COOKIE, ""),
    ]
    return any(map(is_token, filter(None, offered)))


def _signed_in(request: HTTPConnection, is_local: bool) -> Response:
    """Redirect with a login code. Loopback gets no cookie, which every local port would see."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    response = RedirectResponse(
        f"./{'?' if query else ''}{query}#/?code={web_access.new_code()}", 303
    )
    if not is_local:
        response.set_cookie(_COOKIE, web_access.token(), _COOKIE_SECONDS, httponly=True)
    return response
