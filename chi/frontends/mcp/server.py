"""The MCP methods, for both the handshake protocol and the newer stateless one."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from functools import partial
from itertools import count

from chi.core.errors import ChiError, UsageError, describe
from chi.core.version import VERSION
from chi.frontends.jsonrpc import Json, Peer, RpcError, RpcRequest, field
from chi.frontends.mcp.jobs import Caller
from chi.frontends.mcp.schemas import INSTRUCTIONS, TOOLS
from chi.frontends.mcp.tools import Tools

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
_UNSUPPORTED_VERSION = -32022
_META = "io.modelcontextprotocol/"
_IDENTITY = {"name": "chi", "version": VERSION}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NOT_ERRORS = ("answered", "running", "question", "not_continued", "canceled")


class ProtocolServer:
    def __init__(self, peer: Peer, tools: Tools) -> None:
        self._peer, self._tools = peer, tools
        self._callers: dict[object, Caller] = {}

    def serve(self) -> None:
        self._peer.serve(self._handle)
        self._tools.close()

    def _handle(self, request: RpcRequest) -> None:
        meta = field(request.params, "_meta", dict, {})
        version = meta.get(f"{_META}protocolVersion")
        if version not in (None, _STATELESS_VERSION):
            facts = {"supported": [*_HANDSHAKE_VERSIONS, _STATELESS_VERSION], "requested": version}
            raise RpcError(_UNSUPPORTED_VERSION, "chi doesn't speak this protocol version", facts)
        stateless = {"resultType": "complete", "_meta": {f"{_META}serverInfo": _IDENTITY}}

        def reply(result: Json) -> None:
            request.reply(result | stateless if version else result)

        folders = ", ".join(map(str, self._tools.scope.folders))
        offer = {"capabilities": {"tools": {}}, "instructions": INSTRUCTIONS.format(folders)}
        match request.method:
            case "initialize":
                wanted = request.params.get("protocolVersion")
                agreed = wanted if wanted in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
                reply({"protocolVersion": agreed, "serverInfo": _IDENTITY, **offer})
            case "server/discover":
                request.reply(
                    {"supportedVersions": [_STATELESS_VERSION], **offer, **_UNCACHED, **stateless}
                )
            case "ping":
                reply({})
            case "tools/list":
                reply({"tools": list(TOOLS.values()), **(_UNCACHED if version else {})})
            case "tools/call" if request.id is not None:
                self._start(request, meta.get("progressToken"), reply)
            case "notifications/cancelled":
                if caller := self._callers.get(repr(request.params.get("requestId"))):
                    caller.canceled.set()
            case _:
                request.unknown()

    def _start(self, request: RpcRequest, token: object, reply: Callable[[Json], None]) -> None:
        if (name := field(request.params, "name", str)) not in TOOLS:
            raise UsageError(f"chi has no tool {name[:80]}; it has {', '.join(TOOLS)}")
        arguments, steps = field(request.params, "arguments", dict, {}), count(1)

        def report(text: str) -> None:
            if token is not None:
                progress = {"progressToken": token, "progress": next(steps), "message": text}
                self._peer.notify("notifications/progress", progress)

        caller = self._callers[repr(request.id)] = Caller(report, threading.Event())
        work = partial(self._call, request, name, arguments, caller, reply)
        threading.Thread(target=request.guarded()(work), daemon=True).start()

    def _call(
        self,
        request: RpcRequest,
        name: str,
        arguments: Json,
        caller: Caller,
        reply: Callable[[Json], None],
    ) -> None:
        try:
            outcome = self._tools.call(name, arguments, caller)
        except (ChiError, OSError) as error:
            outcome = {"status": "error", "detail": describe(error)}
        finally:
            self._callers.pop(repr(request.id), None)
        if not caller.canceled.is_set():
            content = [{"type": "text", "text": json.dumps(outcome, ensure_ascii=False)}]
            failed = outcome["status"] not in _NOT_ERRORS
            reply({"content": content, "structuredContent": outcome, "isError": failed})
