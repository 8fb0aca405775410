"""Server-sent events for scripts, and each tab's socket.

A browser allows six requests to a host at once, so tabs on event streams would stall each other.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from chi.client import web_access
from chi.core.errors import ChiError
from chi.core.files import to_json
from chi.core.stamps import epoch
from chi.core.version import VERSION
from chi.frontends.web.feed import Feed
from chi.frontends.web.hub import hub_of
from chi.frontends.web.listeners import Listener, server_sent
from chi.frontends.web.replies import Refusal, is_on
from chi.frontends.web.roster import installed_version
from chi.frontends.web.routes.sessions import in_project
from chi.frontends.web.routes.table import Asked, route
from chi.frontends.web.script_view import script_view

# A fast model's chunks come in bursts.
_STREAM_ROOM = 100_000
_MOST_NAMED = 100


def _event_stream(frames: AsyncGenerator[str]) -> Response:
    async def until_signed_out(token: str) -> AsyncIterator[str]:
        async with aclosing(frames):
            async for frame in frames:
                if web_access.token() != token:
                    return
                yield frame

    checked = until_signed_out(web_access.token())
    return StreamingResponse(checked, 200, {"x-accel-buffering": "no"}, "text/event-stream")


@route("GET", "/api/events")
async def list_events(asked: Asked) -> Response:
    roster, project, listener = asked.hub.roster, asked.project, Listener()

    async def frames() -> AsyncGenerator[str]:
        sessions = [one for one in (await roster.sessions()).values() if in_project(one, project)]
        sessions.sort(key=lambda one: -epoch(one["updated_at"]))
        installed = installed_version()
        with roster.telling(listener):
            versions = {"version": VERSION, "installed": installed}
            yield server_sent({"type": "snapshot", "sessions": sessions, **versions})
            async for frame in listener.frames():
                if frame["type"] == "ping":
                    yield server_sent(frame)
                    continue
                for one in filter(lambda one: in_project(one, project), frame["changed"]):
                    yield server_sent({"type": "session", "session": one})
                for one in filter(lambda one: in_project(one, project), frame["gone"]):
                    yield server_sent({"type": "session_gone", "id": one["id"]})
                if frame["installed"] != installed:
                    installed = frame["installed"]
                    yield server_sent({"type": "chi", "installed": installed})

    return _event_stream(frames())


@route("GET", "S/stream")
async def session_events(asked: Asked) -> Response:
    feed, listener = asked.hub.feed(asked.session.id), Listener(_STREAM_ROOM)
    await feed.look()
    if (script := feed.script) is None:
        raise Refusal(503, "not_live", "the session has no worker; a message starts one")
    cursor = asked.request.headers.get("last-event-id") or asked.query.get("from_seq")
    missed = script.since(cursor) if cursor else []
    if missed is None or (not cursor and is_on(asked.request, "snapshot")):
        view = await script_view(feed, asked.hub.options.markdown)
        kind = "reset" if missed is None else "snapshot"
        missed = [{"type": kind, "event_seq": script.seq, "snapshot": view}]
    for frame in missed:
        listener.tell(frame)
    script.listeners.add(listener)
    if feed.script is not script:
        listener.close()

    async def frames() -> AsyncGenerator[str]:
        try:
            async for frame in listener.frames():
                yield server_sent(frame, f"{frame.get('event_seq')}-{script.epoch}")
        finally:
            script.listeners.discard(listener)

    return _event_stream(frames())


async def tab_socket(socket: WebSocket) -> None:
    """The tab names the session to `follow`, if any. It is told of that one, and of the list."""
    hub, tab, token = hub_of(socket), Listener(), web_access.token()

    async def read() -> None:
        feed: Feed | None = None
        try:
            with suppress(WebSocketDisconnect, ValueError, TypeError, KeyError):
                while True:
                    wanted = (await socket.receive_json())["follow"]
                    if feed:
                        feed.leave(tab)
                    try:
                        if feed := hub.feed(str(wanted)) if wanted else None:
                            await feed.join(tab)
                        else:
                            tab.tell({"type": "ping"})
                    except ChiError as error:
                        problem = {"session_id": wanted, "gone": True, "detail": str(error)}
                        tab.tell({"type": "problem", **problem})
        finally:
            if feed:
                feed.leave(tab)
            tab.close()

    await socket.accept("chi" if "chi" in socket.scope["subprotocols"] else None)
    reader = asyncio.create_task(read())
    hub.tabs.add(tab)
    try:
        with hub.roster.telling(tab), suppress(WebSocketDisconnect, RuntimeError):
            async for frame in tab.frames():
                if web_access.token() != token:
                    break
                if frame["type"] == "list":
                    frame = {"type": "list", "changed": frame["changed"][:_MOST_NAMED]}
                await socket.send_text(to_json(frame))
            await socket.close()
    finally:
        hub.tabs.discard(tab)
        reader.cancel()
