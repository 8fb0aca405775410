"""The ACP methods that an editor calls. Nothing slow loads before `initialize` is answered."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from chi.core.errors import SessionNotFoundError, UsageError
from chi.core.version import VERSION
from chi.frontends.acp.servers import server_settings
from chi.frontends.jsonrpc import Json, Peer, RpcRequest, field

if TYPE_CHECKING:
    from chi.client.creation import SessionOptions
    from chi.frontends.acp.session import EditorSession

_PAGE_SESSIONS = 100
_SHUTDOWN_SECONDS = 5
_INITIALIZE_RESULT = {
    "protocolVersion": 1,
    "agentInfo": {"name": "chi", "title": "chi", "version": VERSION},
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
    },
}


class AcpAgent:
    def __init__(self, peer: Peer, options: Callable[[], SessionOptions]) -> None:
        """`options` returns the options for new sessions."""
        self._peer, self._options = peer, options
        self._capabilities: Json = {}
        self._sessions: dict[str, EditorSession] = {}
        self._threads: list[threading.Thread] = []

    def serve(self) -> None:
        self._peer.serve(self._handle)
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        for left in [session.leave() for session in list(self._sessions.values())]:
            left.wait(deadline - time.monotonic())

    def _handle(self, request: RpcRequest) -> None:
        match request.method:
            case "initialize":
                self._capabilities = field(request.params, "clientCapabilities", dict, {})
                request.reply(_INITIALIZE_RESULT)
            case "session/new":
                self._in_thread(request, self._new)
            case "session/list":
                self._in_thread(request, _list)
            case "session/load" | "session/resume":
                session_id = field(request.params, "sessionId", str)
                self._open(session_id, request, server_settings(request.params), [])
            case "session/prompt" | "session/cancel":
                self._session(request).handle(request)
            case "session/set_mode" | "session/set_config_option":
                self._session(request).handle(request)
            case "session/close":
                (session := self._session(request)).handle(request)
                self._sessions.pop(session.id).leave()
            case "$/cancel_request":
                for session in list(self._sessions.values()):
                    session.handle(request)
            case _:
                request.unknown()

    def _in_thread(self, request: RpcRequest, work: Callable[[RpcRequest], None]) -> None:
        """Handle a request on its own thread, because it may be slow, as a first download is."""
        thread = threading.Thread(target=request.guarded()(partial(work, request)), daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def _session(self, request: RpcRequest) -> EditorSession:
        session_id = field(request.params, "sessionId", str)
        if session_id not in self._sessions:
            raise SessionNotFoundError(f"session {session_id[:140]} is not open; load it first")
        return self._sessions[session_id]

    def _new(self, request: RpcRequest) -> None:
        from chi.client.creation import create_session

        servers = server_settings(request.params)
        if not os.path.isabs(cwd := field(request.params, "cwd", str)):
            raise UsageError("`cwd` must be an absolute path")
        notices: list[str] = []
        created = create_session(self._options()._replace(dir=cwd), notices.append)
        self._open(created.id, request, servers, notices)

    def _open(
        self, session_id: str, request: RpcRequest, servers: Json, notices: list[str]
    ) -> None:
        from chi.frontends.acp.session import EditorSession

        if session_id not in self._sessions:
            forget = partial(self._sessions.pop, session_id, None)
            session = EditorSession(session_id, self._peer, self._capabilities, forget)
            self._sessions[session_id] = session
        self._sessions[session_id].open(request, servers, notices)


def _list(request: RpcRequest) -> None:
    from chi.client import listing

    cwd, cursor = field(request.params, "cwd", str, ""), field(request.params, "cursor", str, "0")
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise UsageError("`cursor` must be one that session/list gave")
    folder, start = os.path.realpath(cwd) if cwd else None, int(cursor)
    found = [
        {"sessionId": one.id, "cwd": one.cwd, "title": one.title, "updatedAt": one.updated_at}
        for one in listing.select(listing.Query(cwd=folder))[0]
        if folder in (None, one.cwd) and not (one.delegate or one.scratch)
    ]
    end = start + _PAGE_SESSIONS
    more = {"nextCursor": str(end)} if end < len(found) else {}
    request.reply({"sessions": found[start:end], **more})
