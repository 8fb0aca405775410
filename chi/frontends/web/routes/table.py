"""`@route`, which registers a handler and passes it an `ApiRequest`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from chi.client.creation import existing_folder
from chi.client.session import SessionClient
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.threads import in_thread
from chi.frontends.web.hub import hub_of
from chi.frontends.web.replies import (
    MAX_BODY_BYTES,
    Fields,
    Refusal,
    body_bytes,
    failure,
    refusing,
    reply,
)
from chi.frontends.web.stores.summaries import existing

if TYPE_CHECKING:
    from pathlib import Path

    from chi.sessions.sidecar import Sidecar

ROUTES: list[Route] = []
Value = TypeVar("Value")
Handler = TypeVar("Handler", bound=Callable[..., Any])


class ApiRequest:
    def __init__(self, request: Request, body: bytes) -> None:
        self.request, self.body, self.hub = request, body, hub_of(request)
        self.query, self.path = request.query_params, request.path_params

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.body)

    @cached_property
    def session(self) -> Sidecar:
        return existing(self.path["session"])

    @cached_property
    def own_session(self) -> Sidecar:
        """The session, unless a terminal or another machine owns it."""
        owner = self.session.owner()
        if owner and (owner.kind == "tui" or owner.foreign):
            raise Refusal(409, "owned_by_tui", f"{owner} holds the session; use it there")
        return self.session

    @cached_property
    def client(self) -> SessionClient:
        """A client that acts for the person at the page."""
        return SessionClient(self.own_session, "web", attended=True)

    async def with_worker(self, work: Callable[[], Value]) -> Value:
        """Run `work` on a thread, once the session has a worker and its feed misses no event."""
        await self.hub.feed(self.own_session.id).wake()
        return await in_thread(work)

    def folder(self, name: str | None) -> Path:
        with refusing(400, "invalid_dir", ChiError):
            return existing_folder(name or self.hub.options.cwd)

    @cached_property
    def project(self) -> str | None:
        """The project that `dir` is in, or None for all. With `exact`, any folder counts as one."""
        if not self.query.get("dir"):
            return None
        folder = self.folder(self.query["dir"])
        root = paths.project_root(folder) or (self.query.get("exact") and folder)
        return str(root) if root else None


def route(
    method: str, path: str, *, status: int = 200, limit: int = MAX_BODY_BYTES
) -> Callable[[Handler], Handler]:
    """Register a handler. A leading `S` in `path` means `/api/sessions/{session}`.

    A handler that isn't async runs in a thread.
    """

    def enter(handler: Handler) -> Handler:
        async def endpoint(request: Request) -> Response:
            try:
                asked = ApiRequest(request, await body_bytes(request, limit))
                if inspect.iscoroutinefunction(handler):
                    result = await handler(asked)
                else:
                    result = await in_thread(lambda: handler(asked))
                if method != "GET" and "session" in asked.path:
                    await asked.hub.changed(asked.path["session"])
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                return failure(error)
            return result if isinstance(result, Response) else reply(result, status)

        full = f"/api/sessions/{{session}}{path[1:]}" if path.startswith("S") else path
        ROUTES.append(Route(full, endpoint, methods=[method]))
        return handler

    return enter
