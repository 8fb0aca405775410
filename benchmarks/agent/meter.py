"""What stands between an agent and the model's server, so that all agents are counted alike."""

import json
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from typing import NamedTuple
from urllib.parse import urlsplit

from chi.models.loose_json import mapping, mappings, parse, string

_CAPS = ("max_tokens", "max_completion_tokens", "n_predict")
_GENERATING = ("/completions", "/completion")


class Served(NamedTuple):
    url: str
    model: str
    key: str | None = None
    # Fields that this server is known to take.
    extra: dict = {}  # noqa: RUF012
    temperature: float = 0


class Step:
    """One request for a reply, and as much of the reply as came."""

    def __init__(self, request):
        prompt = [{"role": "user", "content": request.get("prompt")}]
        self.messages, self.reply, self.read, self.written = (
            request.get("messages", prompt),
            "",
            0,
            0,
        )

    def hear(self, line):
        event = mapping(parse(line.decode(errors="replace").removeprefix("data:")))
        if timings := mapping(event.get("timings")):
            self.read, self.written = timings["prompt_n"], timings["predicted_n"]
        elif usage := mapping(event.get("usage")):
            cached = mapping(usage.get("prompt_tokens_details")).get("cached_tokens") or 0
            self.read, self.written = usage["prompt_tokens"] - cached, usage["completion_tokens"]
        self.reply += string(event.get("content"))
        if error := event.get("error"):
            self.reply += f"[error] {error}"
        for choice in mappings(event.get("choices")):
            said = mapping(choice.get("delta") or choice.get("message"))
            self.reply += string(said.get("reasoning_content")) + string(said.get("content"))
            for call in (
                mapping(each.get("function")) for each in mappings(said.get("tool_calls"))
            ):
                self.reply += f"[call {call['name']}] " if call.get("name") else ""
                self.reply += string(call.get("arguments"))


class Meter(ThreadingUnixStreamServer):
    """Passes requests on from a socket file, with a limit on steps and on each reply's tokens."""

    def __init__(self, path, served, most_steps, most_tokens):
        super().__init__(str(path), _Handler)
        self.served, self._most_steps, self._most_tokens = served, most_steps, most_tokens
        self.steps, self.out_of_steps = [], False

    @contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    def admit(self, request):
        """The step and the request to send for it, or None past the limit."""
        if len(self.steps) >= self._most_steps:
            self.out_of_steps = True
            return None
        self.steps.append(Step(request))
        cap = min(self._most_tokens, *(request.pop(name, None) or 10**9 for name in _CAPS))
        fixed = {"model": self.served.model, "max_tokens": cap, **self.served.extra}
        if request.get("stream"):
            fixed["stream_options"] = {"include_usage": True}
        # A run can be repeated, and yet a request that is sent twice draws two samples.
        sampling = {"temperature": self.served.temperature, "seed": len(self.steps)}
        return self.steps[-1], json.dumps(sampling | request | fixed).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._pass_on(None, None)

    def do_POST(self):
        step, body = None, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith(_GENERATING):
            if not (admitted := self.server.admit(json.loads(body))):
                self._begin(400, "application/json")
                self.wfile.write(b'{"error": {"message": "the chore has used up its steps"}}')
                return
            step, body = admitted
        self._pass_on(body, step)

    def _pass_on(self, body, step):
        served = self.server.served
        base = urlsplit(served.url)
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {served.key}"} if served.key else {}
        connect = HTTPSConnection if base.scheme == "https" else HTTPConnection
        # An agent that hangs up is hung up for, which stops the server's work too.
        with closing(connect(base.netloc, timeout=600)) as server, suppress(OSError, HTTPException):
            server.request(self.command, base.path.removesuffix("/v1") + self.path, body, headers)
            with server.getresponse() as response:
                self._begin(response.status, response.getheader("Content-Type", "text/plain"))
                for line in response:
                    if step:
                        step.hear(line)
                    self.wfile.write(line)

    def _begin(self, status, content_type):
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Connection", "close")
        self.end_headers()
