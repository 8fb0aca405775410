"""A model's window, size and abilities: from its server, the cache, the config, or a default."""

from __future__ import annotations

from contextlib import suppress

from chi.config import model_options
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog import entries
from chi.models.catalog.entries import ModelFacts
from chi.models.embedded.files import PRESETS
from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.loose_json import count, string
from chi.models.types import ModelInfo

_LOCAL_WINDOW, _REMOTE_WINDOW = 32_000, 128_000
_REMOTE_LIST_SECONDS = 600


async def model_list(server: HostClient, *, fresh: bool = False) -> dict[str, ModelFacts]:
    """The server's models. A remote host's long list is reused for a while, unless `fresh`."""
    host = server.host
    models = catalog_cache.listed(host, _REMOTE_LIST_SECONDS) if host.remote and not fresh else None
    if models is None:
        models = await entries.list_models(server)
        catalog_cache.save_list(host, models)
    return models


async def ask_server(server: HostClient, ref: ModelRef, load_seconds: float = 0) -> ModelFacts:
    """Ask the server about a model. Raises a `Fault` if the server can't be reached."""
    host = server.host
    if host.remote:
        known = (catalog_cache.listed(host, catalog_cache.DAY) or {}).get(ref.id)
        return known or (await list_if_any(server)).get(ref.id, ModelFacts())
    props = await entries.llama_props(server, ref.id, load_seconds)
    facts, file = entries.facts_in_props(props), string(props.get("model_path"))
    if facts.window:
        facts = facts._replace(parameters=await _llama_parameters(server, ref, file))
    else:
        models = await list_if_any(server)
        facts = await entries.loaded_facts(server, ref.id, models, load_seconds)
    if facts.window:
        kept = {"window": facts.window, "tools": facts.tools, "parameters": facts.parameters}
        catalog_cache.learn(host, ref.id, file=file, **kept)
    return facts


async def _llama_parameters(server: HostClient, ref: ModelRef, file: str) -> int | None:
    """Return the parameter count of llama.cpp's model.

    Only the model list has it, so the count is cached for each model file.
    """
    known = catalog_cache.learned(ref.host, ref.id)
    if file and known.get("file") == file and (parameters := count(known.get("parameters"))):
        return parameters
    with suppress(Fault):
        models = await entries.list_models(server)
        # A llama.cpp with one model answers to any name.
        served = next(iter(models)) if len(models) == 1 else ref.id
        return models.get(served, ModelFacts()).parameters
    return None


async def list_if_any(server: HostClient) -> dict[str, ModelFacts]:
    """Return the server's models, or `{}` if it doesn't offer a list."""
    try:
        return await model_list(server)
    except Fault as fault:
        if fault.kind not in ("bad_request", "protocol"):
            raise
    catalog_cache.save_list(server.host, {})
    return {}


def remembered(ref: ModelRef) -> ModelFacts:
    """Return a model's window and size from the caches, without asking the server."""
    listed = (catalog_cache.listed(ref.host, catalog_cache.DAY) or {}).get(ref.id, ModelFacts())
    known = catalog_cache.learned(ref.host, ref.id)
    parameters = count(known.get("parameters")) or listed.parameters
    if ref.host.embedded and ref.id in PRESETS:
        parameters = PRESETS[ref.id].parameters
    return ModelFacts(count(known.get("window")) or listed.window, parameters=parameters)


def describe(config: Config, ref: ModelRef, facts: ModelFacts, cached: ModelFacts) -> ModelInfo:
    windows = (
        (facts.window, "server"),
        (cached.window, "cache"),
        model_options.number_option(ref, "window_tokens") or (None, ""),
        (config.integer("context.window_tokens"), "context.window_tokens"),
        (_REMOTE_WINDOW if ref.host.remote else _LOCAL_WINDOW, "default"),
    )
    window, source = next((int(size), source) for size, source in windows if size and size >= 1)
    vision = model_options.vision(ref)
    return ModelInfo(
        window,
        source,
        facts.tools is not False,
        facts.vision if vision is None else vision,
        facts.parameters or cached.parameters,
        facts.runs_model and not ref.host.remote,
        facts.relays_requests,
        takes_grammar=facts.is_llama_cpp,
    )
