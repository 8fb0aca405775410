"""Items that need no tools: a model call each, with no session and nothing on disk."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from chi.client.creation import SessionOptions
from chi.client.mentions import Outgoing
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.errors import ModelError
from chi.core.events import Event, Notice
from chi.core.threads import in_thread
from chi.models.calls.pool import ModelPool
from chi.models.faults import no_vision
from chi.models.loose_json import count
from chi.models.types import ChatMessage, Image, Request
from chi.secrets.masking import Masker
from chi.sessions.images import load_image, store_image
from chi.sessions.outcomes import add_usage

_MIN_CAPACITY = 64
# Failures that have nothing to do with the item, and that every other item would meet too.
_HOST_FAULTS = ("connection", "auth", "credits")
_MAX_HOST_FAULTS = 8


class PlainCalls:
    """Asks the model on a thread of its own, so that a slow reader of results stalls no call."""

    def __init__(
        self,
        config: Config,
        ref: ModelRef,
        options: SessionOptions,
        schema: Any,
        say: Callable[[str], None],
    ) -> None:
        # Keep more calls waiting than the host's gate admits, so that the gate sets the pace.
        self.capacity = max(
            _MIN_CAPACITY, 2 * (count(ref.host.options.get("max_concurrency")) or 0)
        )
        self._config, self._schema, self._say = config, schema, say
        self._mask = Masker(lambda: config, Path.cwd())
        self._thinking = options.thinking or None
        self._system = "\n".join(filter(None, (options.system, options.append_system)))
        self._pool = ModelPool(lambda: config)
        self._model = self._pool.get(ref)
        self._host_faults: list[dict[str, Any]] = []
        # Decode one image at a time, as a photo takes much memory until it is scaled.
        self._decoding = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def submit(self, message: Outgoing) -> Future[dict[str, Any]]:
        return asyncio.run_coroutine_threadsafe(self._outcome(message), self._loop)

    async def _first_message(self, message: Outgoing) -> ChatMessage:
        text, images = message.text, tuple[Image, ...]()
        if message.images:
            if (await self._model.info()).vision is False:
                raise no_vision(self._model.ref)
            async with self._decoding:
                images = await in_thread(lambda: tuple(self._images(message.images)))
        if self._schema is not None:
            from chi.core.json_schema import schema_instruction

            text += f"\n\nNow {schema_instruction(self._schema)}"
        return ChatMessage("user", self._mask(text), images)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _wind_down(self) -> None:
        running = asyncio.all_tasks() - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await self._pool.aclose()

    def _images(self, paths: Sequence[Path]) -> Iterator[Image]:
        for path in paths:
            with TemporaryDirectory() as folder:
                stored = store_image(Path(folder), path, self._config)
                yield Image(stored.mime, load_image(Path(folder), stored) or b"")

    async def _outcome(self, message: Outgoing) -> dict[str, Any]:
        if len(self._host_faults) >= _MAX_HOST_FAULTS:
            fault = self._host_faults[-1]
            return fault | {
                "detail": f"not tried, after the same failure of others: {fault['detail']}"
            }
        usage: dict[str, float] = {}
        try:
            outcome = await self._converse(await self._first_message(message), usage)
            self._host_faults.clear()
        except ModelError as error:
            outcome = {"status": "failed", "detail": str(error), "error_kind": error.kind}
            outcome["retryable"] = error.retryable
            if error.kind in _HOST_FAULTS:
                self._host_faults.append(outcome)
        return outcome | ({"usage": usage} if usage else {})

    async def _converse(self, first: ChatMessage, usage: dict[str, float]) -> dict[str, Any]:
        messages, tries = [first], 0
        shape = self._schema if isinstance(self._schema, dict) else None
        while True:
            request = Request(self._system, tuple(messages), thinking=self._thinking, schema=shape)
            reply = await self._model.complete(request, self._hear)
            add_usage(usage, reply.usage.reported())
            if not (text := reply.text.strip()):
                return {"status": "no_answer", "detail": "the model's reply was empty"}
            cut = {"truncated": True} if reply.finish == "length" else {}
            if self._schema is None:
                return {"status": "answered", "text": text} | cut
            from chi.core.json_schema import review_answer

            answer, problem, correction = review_answer(text, self._schema, tries := tries + 1)
            if answer:
                return {"status": "answered", "text": answer, "data": json.loads(answer)} | cut
            if not correction:
                return {"status": "failed", "detail": problem} | cut
            messages += [ChatMessage("assistant", text), ChatMessage("user", correction)]

    def _hear(self, event: Event) -> None:
        if isinstance(event, Notice) and event.level != "info":
            self._say(f"Warning: {event.text}")
