"""JSON-RPC 2.0 over standard input and output, one object a line, for `chi acp` and `chi mcp`.

The protocols' SDKs would each take many times as long to import as chi takes to start.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, BinaryIO, TypeVar

from chi.core.errors import ChiError, SessionNotFoundError, UsageError, describe
from chi.core.text import one_line, well_formed

Json = dict[str, Any]
Value = TypeVar("Value")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
NOT_FOUND = -32002

# This leaves room for a prompt with several photos in base64.
MAX_LINE_BYTES = 64 * 2**20
_KINDS: dict[type, str] = {str: "a string", list: "an array", dict: "an object"}


class RpcError(ChiError):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


def field(holder: object, name: str, kind: type[Value], default: Value | None = None) -> Value:
    """Return a typed member of a received object. Without `default`, it is required."""
    if not isinstance(holder, dict):
        raise UsageError(f"expected an object with `{name}`")
    value = default if holder.get(name) is None else holder[name]
    if not isinstance(value, kind):
        raise UsageError(f"`{name}` must be {_KINDS[kind]}")
    return value


class RpcRequest:
    """A received request, answered at most once from any thread. A notification has no `id`."""

    def __init__(self, peer: Peer, id: int | str | None, method: str, params: Json) -> None:
        self.id, self.method, self.params = id, method, params
        self._peer, self._answered = peer, id is None

    def reply(self, result: Json) -> None:
        self._respond(result=result)

    def fail(self, error: Exception) -> None:
        if self.id is None:
            print(f"chi: {self.method}: {describe(error)}", file=sys.stderr)
        self._respond(error=_error_object(error))

    def unknown(self) -> None:
        text = f"chi has no method {one_line(self.method, 80)}"
        self._respond(error=_error_object(RpcError(METHOD_NOT_FOUND, text)))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Send any exception from the block as the request's error response."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def _respond(self, **member: Json) -> None:
        if not self._answered:
            self._answered = True
            self._peer.write({"id": self.id, **member})


def _error_object(error: Exception) -> Json:
    code, data = INTERNAL_ERROR, None
    if isinstance(error, RpcError):
        code, data = error.code, error.data
    elif isinstance(error, UsageError):
        code = INVALID_PARAMS
    elif isinstance(error, SessionNotFoundError):
        code = NOT_FOUND
    return {"code": code, "message": describe(error)} | ({"data": data} if data else {})


class Peer:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._writing = threading.Lock()
        self._ids = count(1)
        self._asked: dict[object, Callable[[Json | None], None]] = {}

    @classmethod
    def on_stdio(cls) -> Peer:
        """Take over stdin and stdout. Other code then prints to stderr and reads nothing."""
        if os.isatty(0):
            print("This is for an editor or an agent to start; Ctrl-D leaves.", file=sys.stderr)
        peer = cls(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        return peer

    def serve(self, handle: Callable[[RpcRequest], None]) -> None:
        """Serve until the input ends or a signal comes.

        `handle` must not block, and may reply later.
        """
        with suppress(KeyboardInterrupt, OSError):
            while line := self._incoming.readline(MAX_LINE_BYTES):
                try:
                    request = self._read(line) if line.strip() else None
                except RpcError as error:
                    self.write({"id": None, "error": _error_object(error)})
                    continue
                if request:
                    with request.guarded():
                        handle(request)

    def notify(self, method: str, params: Json) -> None:
        self.write({"method": method, "params": params})

    def ask(self, method: str, params: Json, answered: Callable[[Json | None], None]) -> int:
        """Send a request and return its id. `answered` gets the result, or None for an error."""
        self._asked[number := next(self._ids)] = answered
        self.write({"id": number, "method": method, "params": params})
        return number

    def forget(self, number: int) -> bool:
        """Ignore a request's answer from now on. Returns whether it was still unanswered."""
        return self._asked.pop(number, None) is not None

    def write(self, message: Json) -> None:
        # A write error is ignored: the peer has then closed its other pipe too, which ends `serve`.
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
        with self._writing, suppress(OSError):
            if self._outgoing.closed:
                return
            try:
                self._outgoing.write(well_formed(line).translate(_LINE_BREAKS).encode() + b"\n")
                self._outgoing.flush()
            except OSError:
                self._outgoing.close()  # Otherwise Python retries at exit and prints an error.

    def _read(self, line: bytes) -> RpcRequest | None:
        message = self._parse(line)
        number, method, params = message.get("id"), message.get("method"), message.get("params")
        if number is not None and type(number) not in (int, str):
            raise RpcError(INVALID_REQUEST, "`id` must be a string or a whole number")
        if method is None and message.keys() & {"result", "error"}:
            if answered := self._asked.pop(number, None):
                result = message.get("result")
                answered(result if isinstance(result, dict) else None)
            return None
        if not isinstance(method, str):
            error = RpcError(INVALID_REQUEST, "a request needs a `method`")
            self.write({"id": number, "error": _error_object(error)})
            return None
        request = RpcRequest(self, number, method, params or {})
        if isinstance(request.params, dict):
            return request
        request.fail(UsageError("`params` must be an object"))
        return None

    def _parse(self, line: bytes) -> Json:
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = self._incoming.readline(2**20)
            raise RpcError(INVALID_REQUEST, f"a line may have {MAX_LINE_BYTES // 2**20} MiB")
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise RpcError(PARSE_ERROR, f"the line is not JSON: {error}") from error
        if not isinstance(message, dict):
            raise RpcError(INVALID_REQUEST, "a line holds one JSON object")
        return message


# JSON allows these in a string, but some readers end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
