"""Asking several hosts at once which models they have."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable
from contextlib import aclosing
from typing import NamedTuple

from chi.config.hosts import Host
from chi.config.load import Config
from chi.core.errors import ModelError
from chi.models.catalog import entries, lookup
from chi.models.catalog.entries import ModelFacts
from chi.models.faults import Fault
from chi.models.http.server import HostClient

# Models that can't chat, and Ollama's stand-ins for models that run elsewhere.
_NOT_TO_PICK = r"embed|rerank|whisper|minilm|\bbge-|\btts\b|[:-]cloud$"


class HostListing(NamedTuple):
    host: Host
    models: dict[str, ModelFacts]
    error: ModelError | None = None

    @property
    def chat_models(self) -> list[str]:
        return [name for name in self.models if not re.search(_NOT_TO_PICK, name.lower())]


async def ask_hosts(
    config: Config, hosts: Iterable[Host], *, fresh: bool = True, seconds: float | None = None
) -> list[HostListing]:
    async def in_time(host: Host) -> HostListing:
        try:
            return await asyncio.wait_for(_list(config, host, fresh), seconds)
        except TimeoutError:
            text = f"host '{host.name}' ({host.address}) gave no answer in {seconds:g} s"
            return HostListing(host, {}, ModelError(text, "connection"))

    return await asyncio.gather(*map(in_time, hosts))


async def _list(config: Config, host: Host, fresh: bool) -> HostListing:
    async with aclosing(HostClient(host, lambda: config)) as server:
        try:
            models = await lookup.model_list(server, fresh=fresh)
            # List loaded models first: discovery takes the first one, and must not evict another.
            if not host.remote:
                loaded = await entries.loaded_models(server, models)
                models = dict(sorted(models.items(), key=lambda entry: entry[0] not in loaded))
        except ModelError as error:
            return HostListing(
                host, {}, server.explain(error) if isinstance(error, Fault) else error
            )
    return HostListing(host, models)
