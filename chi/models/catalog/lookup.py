"""A model's window and abilities: from its server, the cache, the config, or a default."""

from __future__ import annotations

from chi.config import model_options
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog import entries as catalog
from chi.models.catalog.entries import Facts
from chi.models.faults import Fault
from chi.models.http.server import Server
from chi.models.loose_json import count
from chi.models.types import ModelInfo

_LOCAL_WINDOW, _REMOTE_WINDOW = 32_000, 128_000
_REMOTE_LIST_SECONDS = 600


async def model_list(server: Server, *, fresh: bool = False) -> dict[str, Facts]:
    """The server's models. A remote host's long list is reused for a while, unless `fresh`."""
    host = server.host
    models = catalog_cache.listed(host, _REMOTE_LIST_SECONDS) if host.remote and not fresh else None
    if models is None:
        models = await catalog.list_models(server)
        catalog_cache.save_list(host, models)
    return models


async def ask_server(server: Server, ref: ModelRef, load_seconds: float = 0) -> Facts:
    """Raises a `Fault` if the server can't be asked just now."""
    host = server.host
    if host.remote:
        known = (catalog_cache.listed(host, catalog_cache.DAY) or {}).get(ref.id)
        return known or (await list_if_any(server)).get(ref.id, Facts())
    facts = catalog.facts_in_props(await catalog.llama_props(server, ref.id))
    if not facts.window:
        models = await list_if_any(server)
        facts = await catalog.loaded_facts(server, ref.id, models, load_seconds)
    if facts.window:
        catalog_cache.learn(host, ref.id, window=facts.window, tools=facts.tools)
    return facts


async def list_if_any(server: Server) -> dict[str, Facts]:
    """Empty for a server that has no list."""
    try:
        return await model_list(server)
    except Fault as fault:
        if fault.kind not in ("bad_request", "protocol"):
            raise
    catalog_cache.save_list(server.host, {})
    return {}


def cached_window(ref: ModelRef) -> int | None:
    listed = (catalog_cache.listed(ref.host, catalog_cache.DAY) or {}).get(ref.id, Facts())
    return count(catalog_cache.learned(ref.host, ref.id).get("window")) or listed.window


def describe(config: Config, ref: ModelRef, facts: Facts, cached: int | None) -> ModelInfo:
    windows = (
        (facts.window, "server"),
        (cached, "cache"),
        model_options.number_option(ref, "window_tokens") or (None, ""),
        (config.integer("context.window_tokens"), "context.window_tokens"),
        (_REMOTE_WINDOW if ref.host.remote else _LOCAL_WINDOW, "default"),
    )
    window, source = next((int(size), source) for size, source in windows if size and size >= 1)
    vision = model_options.vision(ref)
    return ModelInfo(
        window, source, facts.tools is not False, facts.vision if vision is None else vision
    )
