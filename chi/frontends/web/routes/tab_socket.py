"""Each tab's socket. A browser allows six requests to a host, so event streams would stall."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from chi.client import web_access
from chi.core.errors import ChiError
from chi.core.files import to_json
from chi.frontends.web.feed import Feed
from chi.frontends.web.hub import hub_of
from chi.frontends.web.listeners import Listener

_MAX_NAMED = 100


async def tab_socket(socket: WebSocket) -> None:
    """Send the tab updates of the session list, and of the session that it asks to `follow`."""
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
    try:
        with hub.roster.telling(tab), suppress(WebSocketDisconnect, RuntimeError):
            async for frame in tab.frames():
                if web_access.token() != token:
                    break
                if frame["type"] == "list":
                    frame = {"type": "list", "changed": frame["changed"][:_MAX_NAMED]}
                await socket.send_text(to_json(frame))
            await socket.close()
    finally:
        reader.cancel()
