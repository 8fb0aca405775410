"""Assembles the routes, the socket and the page's files behind the access check."""

from __future__ import annotations

from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route, WebSocketRoute

from chi.frontends.web.gate import AuthMiddleware
from chi.frontends.web.hub import Hub
from chi.frontends.web.page_files import PageFiles
from chi.frontends.web.replies import no_route
from chi.frontends.web.routes.tab_socket import tab_socket
from chi.frontends.web.routes.table import ROUTES
from chi.frontends.web.samagotchi.events import ScriptEvents

for _subject in ("general", "sessions", "turns", "contents", "context_and_tasks", "desktop"):
    import_module(f"chi.frontends.web.routes.{_subject}")
for _subject in ("reading", "sending"):
    import_module(f"chi.frontends.web.samagotchi.{_subject}")


def make_app(hub: Hub) -> AuthMiddleware:
    hub.subscriber_kinds.append(ScriptEvents)
    page = PageFiles()
    own = [Route("/", page.index), Route("/page/{name:path}", page.file)]
    routes = [*own, WebSocketRoute("/api/socket", tab_socket), *ROUTES]
    app = Starlette(routes=routes, exception_handlers={HTTPException: no_route})
    app.router.redirect_slashes = False
    app.state.hub = hub
    return AuthMiddleware(app, hub.options)
