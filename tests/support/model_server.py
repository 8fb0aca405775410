"""A scripted OpenAI-compatible server on loopback, for tests and benchmarks.

The script is a list with one entry per POST (the last repeats) or a function of the request.
An entry is a `Reply` or the text of one.
"""

import contextlib
import json
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = ""
    thinking: str = ""
    tools: list = field(default_factory=list)  # (name, arguments); str arguments are sent raw
    finish: str | None = None  # chat finish_reason; default "stop" or "tool_calls"
    usage: tuple | None = None  # (input, output) tokens; default: characters / 4
    status: int = 200  # anything else: an error body with `text` as its message
    headers: dict = field(default_factory=dict)
    raw: str | None = None  # the whole response body, sent as it is with `status` and `headers`
    chunk: int = 16  # characters per streamed delta
    hold: threading.Event | None = None  # the reply waits until this is set
    pause: threading.Event | None = None  # the stream waits at the fault point until this is set
    delay: float = 0  # seconds before the response headers
    pace: float = 0  # seconds between stream events
    stall: float = 0  # seconds of silence at the fault point
    cut: str | None = None  # at the fault point: "drop" the connection, or "end" the body cleanly
    after: int | None = None  # fault point: stream events sent first; default: half of them


@dataclass
class Request:
    index: int
    path: str
    headers: dict  # lower-case names
    body: bytes
    peer: tuple  # client (host, port): the same while a connection is reused
    arrived: float  # time.monotonic() once the headers were read
    finished: float | None = None  # time.monotonic() just before the response's last write

    @cached_property
    def json(self):
        return json.loads(self.body)

    @cached_property
    def messages(self):
        """Without the facts that go before the first message; `json` has them."""
        facts = rb'(?<=")\[Session facts: (?:[^"\\]|\\[^n])*\]\\n\\n'
        return json.loads(re.sub(facts, b"", self.body, count=1))["messages"]

    @property
    def last(self):
        """The text of the newest message."""
        return self.messages[-1]["content"]


def call(name, /, **arguments):
    """A reply that makes one tool call."""
    return Reply(tools=[(name, arguments)])


def run(command):
    return call("execute", command=command)


def _pieces(text, size):
    return [text[i : i + size] for i in range(0, len(text), size)]


def _calls(req, reply):
    for i, (name, args) in enumerate(reply.tools):
        yield f"call_{req.index}_{i}", name, args if isinstance(args, str) else json.dumps(args)


def _usage(req, reply, input_key, output_key):
    n_in, n_out = reply.usage or (len(req.body) // 4, len(reply.text) // 4 + 1)
    return {input_key: n_in, output_key: n_out, "total_tokens": n_in + n_out}


def _chat(req, reply):
    """A list of (event name, data) when the client asked to stream, else one object."""
    head = {"id": f"chatcmpl-{req.index}", "created": 0, "model": req.json.get("model")}
    usage = _usage(req, reply, "prompt_tokens", "completion_tokens")
    finish = reply.finish or ("tool_calls" if reply.tools else "stop")
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": args}}
        for id_, name, args in _calls(req, reply)
    ]
    if not req.json.get("stream"):
        message = {"role": "assistant", "content": reply.text or None}
        if calls:
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}

    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in _pieces(reply.thinking, reply.chunk)]
    deltas += [{"content": piece} for piece in _pieces(reply.text, reply.chunk)]
    for i, call in enumerate(calls):
        fn = call["function"]
        deltas.append({"tool_calls": [{**call, "index": i, "function": {**fn, "arguments": ""}}]})
        for piece in _pieces(fn["arguments"], reply.chunk):
            deltas.append({"tool_calls": [{"index": i, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (req.json.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    head["object"] = "chat.completion.chunk"
    return [(None, json.dumps(head | chunk)) for chunk in chunks] + [(None, "[DONE]")]


def _responses(req, reply):
    """A list of (event name, data): the subset of the Responses API that agent CLIs read."""
    head = {"id": f"resp_{req.index}", "object": "response", "model": req.json.get("model")}
    events, items = [("created", {"response": head})], []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{req.index}", "role": "assistant"}
        items.append(item | {"content": content})
    for id_, name, args in _calls(req, reply):
        item = {"type": "function_call", "id": f"fc_{id_}", "call_id": id_}
        items.append(item | {"name": name, "arguments": args})
    for i, item in enumerate(items):
        is_text = item["type"] == "message"
        empty = {"content": []} if is_text else {"arguments": ""}
        events.append(("output_item.added", {"output_index": i, "item": item | empty}))
        for piece in _pieces(reply.text if is_text else "", reply.chunk):
            where = {"item_id": item["id"], "output_index": i, "content_index": 0}
            events.append(("output_text.delta", where | {"delta": piece}))
        events.append(("output_item.done", {"output_index": i, "item": item}))
    usage = _usage(req, reply, "input_tokens", "output_tokens")
    done = head | {"status": "completed", "output": items, "usage": usage}
    events.append(("completed", {"response": done}))
    return [(f"response.{k}", json.dumps({"type": f"response.{k}", **v})) for k, v in events]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keep-alive
    disable_nagle_algorithm = True  # TCP_NODELAY

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # the client hung up or was killed
            super().handle()

    def do_GET(self):
        if self.path.split("?")[0] in self.server.mock.pages:
            self._json(200, self.server.mock.pages[self.path.split("?")[0]])
        elif self.path.split("?")[0].endswith("/models"):
            data = [{"id": name, "object": "model"} for name in self.server.mock.models]
            self._json(200, {"object": "list", "data": data})
        else:
            self._error(404, "no such path")

    def do_POST(self):
        arrived, mock = time.monotonic(), self.server.mock
        body = self._body()
        if len(body) < int(self.headers.get("Content-Length", 0)):
            raise ConnectionResetError  # the client was killed while sending
        path = self.path.split("?")[0]
        if path in mock.posts:
            return self._json(200, mock.posts[path](json.loads(body)))
        req = mock._record(self, body, arrived)
        reply = mock._reply(req)
        mock._wait(reply.hold)
        mock._closed.wait(reply.delay)
        if reply.raw is not None:
            data = reply.raw.encode()
            self._head(reply.status, reply.headers | {"Content-Length": len(data)})
            req.finished = time.monotonic()
            return self.wfile.write(data)
        if reply.status != 200:
            req.finished = time.monotonic()
            return self._error(reply.status, reply.text or "injected error", reply.headers)
        if not path.endswith(("/chat/completions", "/responses")):
            return self._error(404, "no such path")
        out = (_responses if path.endswith("/responses") else _chat)(req, reply)
        if isinstance(out, list):
            return self._stream(req, reply, out)
        req.finished = time.monotonic()
        return self._json(200, out, reply.headers)

    def _body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline().split(b";")[0].strip() or b"0", 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, status, obj, headers=None):
        data = json.dumps(obj).encode()
        base = {"Content-Type": "application/json", "Content-Length": len(data)}
        self._head(status, base | (headers or {}))
        self.wfile.write(data)

    def _error(self, status, message, headers=None):
        self._json(status, {"error": {"message": message, "type": "mock_error"}}, headers)

    def _stream(self, req, reply, events):
        base = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        self._head(200, base | reply.headers)
        sleep, last = self.server.mock._closed.wait, b""
        fault = len(events) // 2 if reply.after is None else reply.after
        for i, (name, data) in enumerate(events):
            if i == fault:
                self.server.mock._wait(reply.pause)
                sleep(reply.stall)
                if reply.cut:
                    break
            frame = ((f"event: {name}\n" if name else "") + f"data: {data}\n\n").encode()
            chunk = b"%x\r\n%s\r\n" % (len(frame), frame)
            if i == len(events) - 1:
                last = chunk  # goes with the terminator: clients stop reading at this event
            else:
                self.wfile.write(chunk)
                sleep(reply.pace)
        req.finished = time.monotonic()
        if reply.cut == "drop":
            self.close_connection = True
        else:
            self.wfile.write(last + b"0\r\n\r\n")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def process_request(self, request, client_address):
        self.mock._sockets.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.mock._sockets.discard(request)
        super().close_request(request)


class ModelServer:
    """Listens from construction until close(). `script` may be replaced at any time."""

    def __init__(self, script=("ok",), port=0, models=("mock",)):
        self.script, self.models = script, models
        self.pages = {}  # path: JSON served to a GET, such as /props
        self.posts = {}  # path: a function of the JSON that is posted to it, such as /tokenize
        self.requests = []  # every POST, in order of arrival
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._sockets = set()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.mock = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    def wait_for(self, count, timeout=30):
        """Block until `count` requests have arrived, and return that request."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} requests arrived")
            return self.requests[count - 1]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._closed.set()  # ends stalls

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.close()

    def _wait(self, event):
        while event and not event.wait(0.1) and not self._closed.is_set():
            pass

    def _record(self, handler, body, arrived):
        headers = {name.lower(): value for name, value in handler.headers.items()}
        with self._changed:
            index = len(self.requests)
            req = Request(index, handler.path, headers, body, handler.client_address, arrived)
            self.requests.append(req)
            self._changed.notify_all()
        return req

    def _reply(self, req):
        script = self._script
        if callable(script):
            reply = script(req)
        else:
            with self._changed:
                reply = script.pop(0) if len(script) > 1 else script[0]
        return Reply(reply) if isinstance(reply, str) else reply
