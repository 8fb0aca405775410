"""The routes that give a session, its answers and its events in samagotchi's shapes."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from starlette.responses import Response, StreamingResponse

from chi.client import web_access
from chi.core.errors import UsageError
from chi.core.files import to_json
from chi.core.stamps import epoch
from chi.core.version import VERSION
from chi.frontends.web.listeners import Listener
from chi.frontends.web.replies import Json, Refusal, is_on
from chi.frontends.web.roster import installed_version
from chi.frontends.web.routes.sessions import in_project
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.samagotchi.events import ScriptEvents
from chi.frontends.web.samagotchi.view import script_view
from chi.frontends.web.stores import reading

# The queue is long because a fast model's chunks come in bursts.
_STREAM_ROOM = 100_000


@route("GET", "S")
async def show(asked: ApiRequest) -> Json:
    request, feed = asked.request, asked.hub.feed(asked.session.id)
    if is_on(request, "timing"):
        return {"timing": reading.timing(asked.session)}
    await feed.look()
    view = await script_view(feed, asked.hub.options.markdown, parts=is_on(request, "parts"))
    if is_on(request, "cards"):
        return {"cards": view["cards"]}
    if is_on(request, "tail"):
        turn_id = asked.query.get("turn_id")
        answers = [one for one in view["messages"] if one["role"] == "assistant"]
        last = [one for one in answers if turn_id in (None, one["turn_id"])][-1:]
        return {"tail": True, "session": view["session"], "messages": last}
    return view


@route("GET", "S/output")
def output(asked: ApiRequest) -> Json:
    text = asked.query.get("since", "").strip()
    since = epoch(text) or epoch(text.replace(" ", "+"))  # An unescaped `+` arrives as a space.
    with suppress(ValueError):
        since = float(text or 0)
        text = ""
    if text and not since:
        raise UsageError("since is an ISO time, or seconds since 1970")
    return {"session_id": asked.session.id, "output": reading.outputs(asked.session, since)}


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
async def list_events(asked: ApiRequest) -> Response:
    roster, project, listener = asked.hub.roster, asked.project, Listener()

    async def frames() -> AsyncGenerator[str]:
        sessions = [one for one in (await roster.sessions()).values() if in_project(one, project)]
        sessions.sort(key=lambda one: -epoch(one["updated_at"]))
        installed = installed_version()
        with roster.telling(listener):
            versions = {"version": VERSION, "installed": installed}
            yield _server_sent({"type": "snapshot", "sessions": sessions, **versions})
            async for frame in listener.frames():
                if frame["type"] == "ping":
                    yield _server_sent(frame)
                    continue
                for one in filter(lambda one: in_project(one, project), frame["changed"]):
                    yield _server_sent({"type": "session", "session": one})
                for one in filter(lambda one: in_project(one, project), frame["gone"]):
                    yield _server_sent({"type": "session_gone", "id": one["id"]})
                if frame["installed"] != installed:
                    installed = frame["installed"]
                    yield _server_sent({"type": "chi", "installed": installed})

    return _event_stream(frames())


@route("GET", "S/stream")
async def session_events(asked: ApiRequest) -> Response:
    feed, listener = asked.hub.feed(asked.session.id), Listener(_STREAM_ROOM)
    await feed.look()
    script = ScriptEvents.of(feed)
    epoch_asked = script.epoch
    if not feed.is_live:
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
    if script.epoch != epoch_asked:
        listener.close()

    async def frames() -> AsyncGenerator[str]:
        try:
            async for frame in listener.frames():
                yield _server_sent(frame, f"{frame.get('event_seq')}-{epoch_asked}")
        finally:
            script.listeners.discard(listener)

    return _event_stream(frames())


def _server_sent(frame: Json, frame_id: str = "") -> str:
    if frame["type"] == "ping":
        return ": ping\n\n"
    head = f"id: {frame_id}\n" if frame_id else ""
    return f"{head}event: {frame['type']}\ndata: {to_json(frame)}\n\n"
