"""One quick look at a model's server, for diagnostics. It never retries or starts anything."""

from __future__ import annotations

import asyncio
from contextlib import aclosing
from typing import NamedTuple

from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.errors import ChiError, ModelError
from chi.core.text import nearest
from chi.models.calls.adjusting import api_named
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog import entries, lookup
from chi.models.catalog.entries import ModelFacts
from chi.models.embedded import files, header, lease
from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.loose_json import string
from chi.models.types import ModelInfo


class Probe(NamedTuple):
    info: ModelInfo
    models: tuple[str, ...] = ()
    # The one model that llama.cpp serves, or the embedded engine's state.
    served: str | None = None
    # Why the server can't be used, and the fix.
    problem: ChiError | None = None
    # A warning, if the server chooses models by name and doesn't list this one.
    unlisted: str | None = None


def offline_info(config: Config, ref: ModelRef) -> ModelInfo:
    """Describe a model without asking its server: from the cache, the config or the defaults."""
    known = catalog_cache.learned(ref.host, ref.id)
    facts = ModelFacts(tools=known.get("tools") is not False)
    if ref.host.embedded and ref.id not in files.PRESETS:
        facts = facts._replace(parameters=header.count_parameters(files.model_path(ref.id)))
    return lookup.describe(config, ref, facts, lookup.remembered(ref))


def probe(config: Config, ref: ModelRef) -> Probe:
    if ref.host.embedded:
        return _embedded(config, ref)
    return asyncio.run(look_at(config, ref))


async def look_at(config: Config, ref: ModelRef) -> Probe:
    async with aclosing(HostClient(ref.host, lambda: config)) as server:
        try:
            props = {} if ref.host.remote else await entries.llama_props(server)
            facts = await lookup.ask_server(server, ref)
            models = tuple(await lookup.list_if_any(server))
        except ModelError as error:
            problem = server.explain(error) if isinstance(error, Fault) else error
            return Probe(offline_info(config, ref), problem=problem)
    info = lookup.describe(config, ref, facts, lookup.remembered(ref))
    if props and len(models) <= 1:
        return Probe(info, models, string(props.get("model_alias")) or next(iter(models), None))
    if not models or {ref.id, f"{ref.id}:latest"} & set(models):
        return Probe(info, models)
    guess = nearest(ref.id, list(models))
    hint = f"did you mean '{guess}'?" if guess else "`chi models` shows what it has"
    return Probe(info, models, unlisted=f"host '{ref.host.name}' lists no '{ref.id}'; {hint}")


def missing_api(config: Config, ref: ModelRef) -> ChiError | None:
    """Return an error if a server that lists no models has no chat API either.

    The test is a request with no messages, which a real API refuses with a status other than 404.
    """
    path = api_named(ref.host.api).path

    async def is_there() -> bool:
        async with aclosing(HostClient(ref.host, lambda: config)) as server:
            try:
                return (
                    await server.fetch(path, entries.lookup_seconds(server), {"model": ref.id})
                    is not None
                )
            except Fault as fault:
                return fault.status not in (404, 405)

    problem = f"host '{ref.host.name}' has no model API for '{ref.id}'; correct its url, or the id"
    return None if asyncio.run(is_there()) else ModelError(problem, "bad_request")


def _embedded(config: Config, ref: ModelRef) -> Probe:
    info, model = offline_info(config, ref), files.model_path(ref.id)
    try:
        files.llama_server()
        if files.needs_download(ref.id):
            return Probe(info, served="not downloaded yet")
        files.check_model_file(model)
    except ChiError as error:
        return Probe(info, problem=error)
    pid = lease.running_pid(files.EngineFiles.of(model))
    return Probe(info, served=f"running (pid {pid})" if pid else "starts when it is needed")
