"""Calling a model through the real pool, with no worker around it."""

import asyncio

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.models.calls.pool import ModelPool
from chi.models.types import ChatMessage, Request, ToolSpec

READ = ToolSpec(
    "read",
    "Read a file.",
    {
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "line": {"type": "integer"},
            "raw": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        },
    },
)
HELLO = ChatMessage("user", "Hello")


class Caller:
    """`with Caller(url) as model: model.ask()`. The host is `h`; keywords are config sections."""

    def __init__(self, url, host=None, model="h:mock", **sections):
        entry = {"url": url, "api": "openai", **(host or {})}
        retry = {"base_delay": 0.001, "max_delay": 0.002, **sections.pop("retry", {})}
        self.config = Config({"hosts": {"h": entry}, "retry": retry, **sections})
        self.pool = ModelPool(lambda: self.config)
        self.model = self.pool.get(resolve_model(self.config, model))
        self.events = []
        self._runner = asyncio.Runner()

    def run(self, work):
        return self._runner.run(work)

    def complete(self, *messages, system="Be brief.", **fields):
        request = Request(system, messages or (HELLO,), **{"tools": (READ,)} | fields)
        return self.model.complete(request, self.events.append)

    def ask(self, *messages, **fields):
        return self.run(self.complete(*messages, **fields))

    def info(self):
        return self.run(self.model.info())

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._runner:
            self.run(self.pool.aclose())
