"""The routes, the socket and the page's files, behind the gate."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from chi.frontends.web.gate import Gate
from chi.frontends.web.hub import Hub
from chi.frontends.web.replies import reply
from chi.frontends.web.routes.streams import tab_socket
from chi.frontends.web.routes.table import ROUTES

PAGE = Path(__file__).with_name("page")

for _subject in ("general", "sessions", "turns", "contents", "surroundings"):
    import_module(f"chi.frontends.web.routes.{_subject}")


def make_app(hub: Hub) -> Gate:
    files = StaticFiles(directory=PAGE)

    async def index(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    async def no_route(request: Request, error: Exception) -> Response:
        detail = f"there is no {request.method} {request.scope['path'][:200]}"
        return reply({"error": "not_found", "detail": detail}, 404)

    app = Starlette(
        routes=[
            *ROUTES,
            WebSocketRoute("/api/socket", tab_socket),
            Route("/", index),
            Mount("/page", files),
        ],
        exception_handlers={HTTPException: no_route},
    )
    app.router.redirect_slashes = False
    app.state.hub = hub
    return Gate(app, hub.options)
