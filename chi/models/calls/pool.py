"""The models that a process uses, sharing one connection pool and one gate per host."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chi.config.hosts import Host, ModelRef
from chi.config.load import Config
from chi.core import paths
from chi.models.calls.cooldown import Cooldown
from chi.models.calls.model import ServerModel
from chi.models.calls.retry import Gate
from chi.models.http.server import HostClient
from chi.models.loose_json import count
from chi.models.types import Model

_DEFAULT_CONCURRENCY = 16


class ModelPool:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._models: dict[ModelRef, ServerModel] = {}
        self._servers: dict[tuple[Host, str], HostClient] = {}
        self._gates: dict[str, Gate] = {}

    def get(self, ref: ModelRef) -> Model:
        if ref not in self._models:
            server = self._server(ref)
            self._models[ref] = ServerModel(ref, server, partial(self._gate, server), self._config)
        return self._models[ref]

    async def aclose(self) -> None:
        for server in self._servers.values():
            await server.aclose()

    def _server(self, ref: ModelRef) -> HostClient:
        key = ref.host, ref.id if ref.host.embedded else ""
        if key not in self._servers:
            locate = None
            if ref.host.embedded:
                from chi.models.embedded.lease import lease

                locate = partial(lease, ref.id, self._config)
            self._servers[key] = HostClient(ref.host, self._config, locate)
        return self._servers[key]

    def _gate(self, server: HostClient, slots: int | None) -> Gate:
        host = server.host
        if host.url not in self._gates:
            # Allow two calls for each slot. That keeps the server busy, with no long queue to time
            # out in.
            limit = count(host.options.get("max_concurrency")) or 2 * (slots or 0)
            cooldown = Cooldown(host.file_in(paths.state_dir() / "cooldowns"))
            self._gates[host.url] = Gate(server.label, limit or _DEFAULT_CONCURRENCY, cooldown)
        return self._gates[host.url]
