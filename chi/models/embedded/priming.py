"""Restoring or saving the processed start of a prompt, before a new engine's first request.

That start is the system prompt and the tools, and for a side request its `fixed_messages` too.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

from chi.config.load import Config
from chi.core.errors import StorageError
from chi.core.files import make_dir, to_json, write_json
from chi.core.text import estimate_tokens
from chi.core.threads import in_thread
from chi.models.embedded.files import EngineFiles, model_path
from chi.models.embedded.lease import lease
from chi.models.embedded.saved import SavedCaches
from chi.models.types import ChatMessage, Reply, Request, Usage

# A shorter prefix is processed about as fast as it is restored, so it isn't saved.
_MIN_CHARS = 800
_MIN_CONVERSATION_TOKENS = 200


class Primer:
    def __init__(self, model_id: str, config: Callable[[], Config]) -> None:
        self._model_id, self._config = model_id, config
        self._files = EngineFiles.of(model_path(model_id))

    async def send_with_cache(
        self, request: Request, build: str, send: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """Send the request, after restoring whatever the disk cache has of its prompt."""
        head = request.system + to_json([tool.to_json() for tool in request.tools])
        if fixed := request.messages[: request.fixed_messages]:
            head += to_json([request.thinking, *([each.role, each.text] for each in fixed)])
        most_bytes = self._config().integer("embedded.cache_mb") << 20
        if not (most_bytes and (request.session_id or fixed) and len(head) >= _MIN_CHARS):
            return await send(request)
        async with lease(self._model_id, self._config) as engine:
            status = model_path(self._model_id).stat()
            identity = f"{self._model_id} {status.st_size} {status.st_mtime_ns} {build} {head}"
            prefix = sha256(identity.encode()).hexdigest()[:24]
            name = f"{prefix}-{request.session_id}" if request.session_id else prefix
            if not (self._files.known / name).exists():
                saved = SavedCaches(engine.url, engine.key or "", most_bytes)
                await self._prime(saved, prefix, name, request, send)
            reply = await send(request)
            if request.session_id:
                self._note_slot(name, request.session_id, reply.usage, len(head))
            return reply

    async def _prime(
        self,
        saved: SavedCaches,
        prefix: str,
        name: str,
        request: Request,
        send: Callable[[Request], Awaitable[Reply]],
    ) -> None:
        known = make_dir(self._files.known)
        is_known, in_use = (known / prefix).exists(), any(known.iterdir())

        def restore() -> bool:
            file = saved.find(name) or (None if is_known else saved.find(prefix))
            return bool(file and saved.restore(file, keep_slot=in_use))

        is_saved = await in_thread(restore) or is_known
        if not is_saved:
            # Send the prefix alone, so that the file that sessions share holds nothing from this
            # one.
            opening = [*request.messages[: request.fixed_messages], ChatMessage("user", "")]
            alone = replace(request, messages=opening, warms_up=True)
            usage = (
                await send(replace(alone, max_tokens=1, must_call=(), schema=None, grammar=None))
            ).usage
            is_saved = await in_thread(lambda: saved.save(prefix, _tokens(usage)))
        # If another request got in between, nothing was saved, and the next session tries again.
        if is_saved:
            (known / prefix).touch()
        (known / name).touch()

    def _note_slot(self, name: str, session_id: str, usage: Usage, head_chars: int) -> None:
        """Record which conversation is in the slot, for the engine to save when it exits."""
        if (tokens := _tokens(usage)) > estimate_tokens(head_chars) + _MIN_CONVERSATION_TOKENS:
            with suppress(StorageError):
                slot = {"name": name, "session_id": session_id, "tokens": tokens}
                write_json(self._files.slot, slot, sync=False)


def _tokens(usage: Usage) -> int:
    return (usage.prompt_tokens or 0) + (usage.completion_tokens or 0)
