"""Where a model's window and abilities come from."""

import json

import pytest

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.models.embedded.header import count_parameters
from chi.models.http.server import HostClient
from chi.models.setup.first_run import choose_model
from chi.models.setup.probe import probe
from chi.models.types import ModelInfo
from tests.support.model_calls import Caller
from tests.support.model_server import Reply
from tests.support.streams import captured


def info(server, host=None, **config):
    with Caller(server.url, host, **config) as model:
        return model.info()


def lists(server, **entry):
    server.pages["/v1/models"] = {"data": [{"id": "mock", **entry}]}


def test_the_order_is_server_cache_config_default(server):
    setting = {"context": {"window_tokens": 5000}}
    model = {"models": {"mock": {"window_tokens": 7000}}}
    host = {"window_tokens": 6000}

    assert info(server) == ModelInfo(32000, "default")
    assert info(server, {"remote": True}) == ModelInfo(128000, "default")
    assert info(server, **setting) == ModelInfo(5000, "context.window_tokens")
    assert info(server, host, **setting) == ModelInfo(6000, "hosts.h")
    assert info(server, host, **model) == ModelInfo(7000, "models.mock")
    server.pages["/props"] = json.loads(captured("props.json"))
    assert info(server, host, **model) == ModelInfo(2048, "server", tools=True, vision=False)
    assert info(server, {"vision": True}).vision
    server.close()
    assert info(server, host, **model) == ModelInfo(2048, "cache")


@pytest.mark.parametrize(
    "entry",
    [{"context_length": 9}, {"context_window": 9}, {"max_model_len": 9}, {"meta": {"n_ctx": 9}}],
)
def test_the_model_list_gives_a_window(server, entry):
    lists(server, **entry)

    assert info(server) == ModelInfo(9, "server")


def test_a_remote_host_is_not_asked_for_props_and_its_list_is_kept(server):
    server.pages["/props"] = json.loads(captured("props.json"))
    inputs = {"input_modalities": ["text", "image"]}
    lists(server, context_length=9000, architecture=inputs, supported_parameters=["seed"])
    first = info(server, {"remote": True})
    lists(server, context_length=1)

    assert first == info(server, {"remote": True}) == ModelInfo(9000, "server", False, True)


def test_ollama_is_budgeted_by_the_window_that_it_loaded(server):
    def answer(request):
        if request.path == "/api/generate":
            server.pages["/api/ps"] = {"models": [{"name": "mock:latest", "context_length": 4096}]}
        shown = {"capabilities": ["tools"], "model_info": {"llama.context_length": 131072}}
        return Reply(raw=json.dumps(shown))

    lists(server, owned_by="library")
    server.script = answer
    with Caller(server.url) as model:
        found = probe(model.config, resolve_model(model.config, "h:mock"))
        assert found.info.window_source == "default"  # A look loads nothing.
        assert model.info() == ModelInfo(4096, "server", tools=True, vision=False)


def test_llama_cpps_count_of_parameters_is_kept_until_it_serves_another_file(server):
    server.pages["/props"] = {"n_ctx": 999, "model_path": "small.gguf"}
    server.pages["/v1/models"] = json.loads(captured("models.json"))
    assert info(server).parameters == 134_515_008

    lists(server, meta={"n_params": 8 * 10**9})
    assert info(server).parameters == 134_515_008
    server.pages["/props"] = {"n_ctx": 999, "model_path": "large.gguf"}
    assert info(server).parameters == 8 * 10**9
    server.close()
    assert info(server).parameters == 8 * 10**9


@pytest.mark.parametrize(
    ("shown", "parameters"),
    [
        ({"model_info": {"general.parameter_count": 8_190_735_360}}, 8_190_735_360),
        ({"details": {"parameter_size": "8.2B"}}, 8_200_000_000),
        ({"details": {"parameter_size": "352.38M"}}, 352_380_000),
        ({"details": {"parameter_size": "large"}}, None),
    ],
)
def test_ollamas_count_of_parameters(server, shown, parameters):
    lists(server, owned_by="library")
    server.script = lambda request: Reply(raw=json.dumps(shown))

    assert info(server).parameters == parameters


@pytest.mark.parametrize("content", [b"", b"GGUF", b"GGUF" + b"\xff" * 99, b"text" * 99])
def test_a_broken_model_file_has_no_count(tmp_path, content):
    (tmp_path / "model.gguf").write_bytes(content)

    assert count_parameters(tmp_path / "model.gguf") is None


def test_lm_studio_is_too(server):
    lists(server, owned_by="organization_owner")
    entry = {"id": "mock", "type": "vlm", "max_context_length": 9999, "loaded_context_length": 4096}
    server.pages["/api/v0/models"] = {"data": [entry]}

    assert info(server) == ModelInfo(4096, "server", vision=True)


def test_a_model_without_tools_is_sent_none(server):
    server.pages["/props"] = {"n_ctx": 999, "chat_template_caps": {"supports_tools": False}}
    with Caller(server.url) as model:
        model.ask()

    assert "tools" not in server.requests[0].json


def test_a_look_at_a_router_loads_no_model(server, monkeypatch):
    asked, fetch = [], HostClient.fetch
    monkeypatch.setattr(HostClient, "fetch", lambda *a, **k: asked.append(a[1]) or fetch(*a, **k))
    server.pages["/props"] = {"role": "router", "build_info": "b1"}
    with Caller(server.url) as model:
        assert probe(model.config, model.model.ref).problem is None
        model.info()
    paths = [path for path in asked if "model=" in path]
    assert paths == ["/props?model=mock&autoload=false", "/props?model=mock"]


@pytest.mark.parametrize("owner", ["llamacpp", "organization_owner"])
def test_discovery_takes_the_model_that_is_loaded(server, owner, monkeypatch):
    states = {"big-120b": "unloaded", "small-9b": "loaded"}
    listed = [{"id": name, "owned_by": owner} for name in states]
    if owner == "llamacpp":
        listed = [entry | {"status": {"value": states[entry["id"]]}} for entry in listed]
    else:
        described = [{"id": name, "state": state} for name, state in states.items()]
        server.pages["/api/v0/models"] = {"data": described}
    server.pages["/v1/models"] = {"data": listed}
    monkeypatch.setenv("CHI_DISCOVERY_PORTS", str(server.port))

    assert choose_model(Config({}), None, interactive=False, say=print).id == "small-9b"
