"""What a server says of its models: their ids, windows, and whether they see or use tools."""

from __future__ import annotations

import re
from typing import Any, NamedTuple
from urllib.parse import quote

from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.loose_json import count, mapping, mappings, string

_WINDOW_FIELDS = ("context_length", "context_window", "max_model_len", "max_input_tokens")
_PROPS_KEYS = {"chat_template", "build_info", "default_generation_settings", "n_ctx"}
_LM_STUDIO_OWNER = "organization_owner"
_OLLAMA_PORT = ":11434"
_OLLAMA_SAMPLING = r"(?m)^(temperature|top_p) +([0-9]{1,3}(?:\.[0-9]+)?) *$"


class ModelFacts(NamedTuple):
    """What a server reports about one model. A field is None where the server doesn't say."""

    window: int | None = None
    tools: bool | None = None
    vision: bool | None = None
    # How many replies the server generates at once.
    slots: int | None = None
    # The `owned_by` field of the model list, which identifies Ollama and LM Studio.
    owner: str = ""
    parameters: int | None = None
    # llama.cpp's build, from `/props`.
    build: str = ""
    # True if the server runs this model itself, so that it is no gateway to a paid host.
    runs_model: bool = False
    # True if the server is known to pass requests on to a remote host.
    relays_requests: bool = False
    # The model's own sampling values, which must be sent because the server would override them.
    sampling: tuple[tuple[str, float], ...] = ()
    # True if a llama.cpp router has this model in memory.
    loaded: bool = False

    @property
    def is_llama_cpp(self) -> bool:
        """Only llama.cpp reports a number of slots, which identifies it."""
        return bool(self.slots)


def lookup_seconds(server: HostClient) -> float:
    """Return the seconds to wait for information that chi can do without."""
    return 5 if server.host.remote else 2


async def list_models(server: HostClient, seconds: float | None = None) -> dict[str, ModelFacts]:
    path = "/models?limit=1000" if server.host.api == "anthropic" else "/models"
    answer = await server.fetch(path, seconds or lookup_seconds(server))
    entries = answer if isinstance(answer, list) else mapping(answer).get("data", False)
    if not isinstance(entries, list | None):  # Ollama with no models sends null.
        raise Fault("sent something other than a list of models", "protocol")
    return {entry["id"]: _listed(entry) for entry in mappings(entries) if string(entry.get("id"))}


def _listed(entry: dict[str, Any]) -> ModelFacts:
    meta = mapping(entry.get("meta"))
    windows = [*map(entry.get, _WINDOW_FIELDS), meta.get("n_ctx")]
    parameters = entry.get("supported_parameters")
    inputs = mapping(entry.get("architecture")).get("input_modalities")
    return ModelFacts(
        window=next(filter(None, map(count, windows)), None),
        tools="tools" in parameters if parameters and isinstance(parameters, list) else None,
        vision="image" in inputs if inputs and isinstance(inputs, list) else None,
        owner=string(entry.get("owned_by")),
        parameters=count(meta.get("n_params")) or None,
        runs_model=entry.get("owned_by") in ("vllm", "sglang"),
        loaded=mapping(entry.get("status")).get("value") in ("loaded", "loading", "sleeping"),
    )


async def llama_props(
    server: HostClient, model_id: str | None = None, load_seconds: float = 0
) -> dict[str, Any]:
    """Fetch llama.cpp's `/props`, or `{}` from any other server.

    With `load_seconds`, a router is given that long to load the model.
    """
    props = await _native(server, "/props")
    if props.get("role") == "router" and model_id:
        path = f"/props?model={quote(model_id, safe='')}" + (
            "&autoload=false" if not load_seconds else ""
        )
        props = await _native(server, path, None, load_seconds) or props
    return props if props.keys() & _PROPS_KEYS else {}


def facts_in_props(props: dict[str, Any]) -> ModelFacts:
    settings = mapping(props.get("default_generation_settings"))
    can = mapping(props.get("chat_template_caps"))
    return ModelFacts(
        window=count(settings.get("n_ctx")) or count(props.get("n_ctx")) or None,
        # A template that drops earlier calls from the history is no better than one without tools.
        tools=_yes_or_no(can.get("supports_tools") and can.get("supports_tool_calls", True)),
        vision=_yes_or_no(mapping(props.get("modalities")).get("vision")),
        slots=count(props.get("total_slots")),
        build=string(props.get("build_info")),
        runs_model=True,
    )


def is_ollama(server: HostClient, models: dict[str, ModelFacts]) -> bool:
    owners = {facts.owner for facts in models.values()}
    return "library" in owners or server.host.address.endswith(_OLLAMA_PORT)


async def loaded_facts(
    server: HostClient, model_id: str, models: dict[str, ModelFacts], load_seconds: float
) -> ModelFacts:
    """Ask a local server for the facts that its model list leaves out.

    With `load_seconds`, Ollama is given that long to load the model.
    """
    listed = models.get(model_id, ModelFacts())
    if is_ollama(server, models):
        return await _ollama_facts(server, model_id, load_seconds)
    if listed.owner == _LM_STUDIO_OWNER:
        entry = (await _lm_studio_models(server)).get(model_id, {})
        vision = entry["type"] == "vlm" if "type" in entry else None
        return ModelFacts(
            count(entry.get("loaded_context_length")), vision=vision, runs_model=bool(entry)
        )
    return listed


async def loaded_models(server: HostClient, models: dict[str, ModelFacts]) -> set[str]:
    """Return the models that a local server already has in memory."""
    if is_ollama(server, models):
        return set(await _ollama_windows(server))
    if any(facts.owner == _LM_STUDIO_OWNER for facts in models.values()):
        described = await _lm_studio_models(server)
        return {name for name, entry in described.items() if entry.get("state") == "loaded"}
    return {name for name, facts in models.items() if facts.loaded}


async def _lm_studio_models(server: HostClient) -> dict[str, dict[str, Any]]:
    entries = mappings((await _native(server, "/api/v0/models")).get("data"))
    return {string(entry.get("id")): entry for entry in entries}


async def _ollama_windows(server: HostClient) -> dict[str, int | None]:
    """Return each loaded model's window, which is often far below what it was trained for."""
    loaded = mappings((await _native(server, "/api/ps")).get("models"))
    return {string(entry.get("name")): count(entry.get("context_length")) for entry in loaded}


async def _ollama_facts(server: HostClient, model_id: str, load_seconds: float) -> ModelFacts:
    name = model_id if ":" in model_id else f"{model_id}:latest"
    windows = await _ollama_windows(server)
    shown = await _native(server, "/api/show", {"model": name})
    in_cloud = bool(shown.get("remote_host") or re.search(r"[:-]cloud$", name))
    if name not in windows and load_seconds and not in_cloud:
        await _native(server, "/api/generate", {"model": name, "stream": False}, load_seconds)
        windows = await _ollama_windows(server)
    window = windows.get(name)
    # Ollama never lists a cloud model as loaded, and gives it its full window.
    if in_cloud:
        about = mapping(shown.get("model_info"))
        window = next((count(about[key]) for key in about if key.endswith(".context_length")), None)
    # Ollama's /v1 API sets temperature and top_p to 1.0 unless they are sent.
    own = re.findall(_OLLAMA_SAMPLING, string(shown.get("parameters")))
    facts = ModelFacts(
        window,
        parameters=_ollama_parameters(shown),
        runs_model=name in windows,
        relays_requests=in_cloud,
        sampling=tuple((field, float(value)) for field, value in own),
    )
    if isinstance(able := shown.get("capabilities"), list):
        return facts._replace(tools="tools" in able, vision="vision" in able)
    return facts


def _ollama_parameters(shown: dict[str, Any]) -> int | None:
    if exact := count(mapping(shown.get("model_info")).get("general.parameter_count")):
        return exact
    rounded = string(mapping(shown.get("details")).get("parameter_size"))
    if found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?)([KMBT])", rounded):
        return round(float(found[1]) * 1000.0 ** " KMBT".index(found[2])) or None
    return None


async def _native(
    server: HostClient, path: str, payload: object = None, seconds: float | None = None
) -> dict[str, Any]:
    """Fetch a path outside the standard API. Return `{}` if the server has no such path."""
    try:
        return mapping(
            await server.fetch(path, seconds or lookup_seconds(server), payload, native=True)
        )
    except Fault as fault:
        if fault.kind == "connection" or fault.status == 503:
            raise
        return {}


def _yes_or_no(value: object) -> bool | None:
    return value if isinstance(value, bool) else None
