"""Hosts, aliases and model references."""

import re
from pathlib import Path

import pytest
import yaml

from chi.config.host_entries import PROVIDERS, is_local, parse_host
from chi.config.hosts import resolve_model, resolve_stored
from chi.config.load import Config
from chi.config.model_options import first_token_timeout, model_warnings, thinking_level
from chi.core.errors import ConfigError
from chi.core.files import write_json

CONFIG = """
hosts:
  box: {host: 192.168.1.20, thinking: low}
  Cloud: {url: "https://llm.example.com/v1/", api: openai, api_key_env: CLOUD_KEY}
  old: {port: 1, enabled: false}
model_aliases: {big: "cloud:org/huge", small: "qwen3:8b", mock: "box:real"}
models:
  ORG/HUGE: {thinking: off, vision: true}
  big: {vision: false}
"""


def config(text=CONFIG):
    return Config(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("typed", "host", "model_id", "stored"),
    [
        ("llama", "box", "llama", "llama"),
        ("qwen3:8b", "box", "qwen3:8b", "box:qwen3:8b"),
        ("cloud/model", "box", "cloud/model", "cloud/model"),
        ("org/model:free", "box", "org/model:free", "box:org/model:free"),
        ("CLOUD:a:b", "Cloud", "a:b", "Cloud:a:b"),
        ("Big", "Cloud", "org/huge", "Cloud:org/huge"),
        ("cloud:big", "Cloud", "org/huge", "Cloud:org/huge"),
        ("cloud:small", "Cloud", "qwen3:8b", "Cloud:qwen3:8b"),
        ("mock", "box", "real", "box:real"),
        ("anthropic:claude", "anthropic", "claude", "anthropic:claude"),
        ("local-1234:m", "local-1234", "m", "local-1234:m"),
        ("embedded:Tiny", "embedded", "tiny", "embedded:tiny"),
        ("embedded:org/repo/m.gguf", "embedded", "org/repo/m.gguf", "embedded:org/repo/m.gguf"),
        ("embedded:/models/m.gguf", "embedded", "/models/m.gguf", "embedded:/models/m.gguf"),
    ],
)
def test_references(typed, host, model_id, stored):
    ref = resolve_model(config(), typed)

    assert (ref.host.name, ref.id, ref.name) == (host, model_id, stored)
    assert resolve_stored(config(), ref.name, ref.typed).qualified == ref.qualified


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("nope:org/model", "hosts: box, cloud"),
        ("groq:llama", "no host is named 'groq'"),
        ("old:org/model", "host 'old' is disabled"),
        ("box:big", "is on host 'Cloud'"),
        ("box:", "names no model"),
        ("embedded:huge", "PATH.gguf"),
        ("http://box:8080", "chi bootstrap"),
    ],
)
def test_bad_references(typed, complaint):
    with pytest.raises(ConfigError, match=complaint):
        resolve_model(config(), typed)


def test_a_model_file_is_stored_by_its_absolute_path(workspace):
    assert resolve_model(Config(), "embedded:m.gguf", workspace).id == str(workspace / "m.gguf")


def test_a_stored_name_needs_its_host_but_may_be_a_tagged_id():
    with pytest.raises(ConfigError, match="no host is named 'gone'"):
        resolve_stored(config(), "gone:model")

    assert resolve_stored(config(), "qwen3:8b").id == "qwen3:8b"


def test_a_bare_id_goes_to_the_host_that_lists_it():
    box, cloud = (resolve_model(config(), f"{name}:x").host for name in ("box", "cloud"))
    write_json(box.catalog_file, {"models": {"both": {}}})
    write_json(cloud.catalog_file, {"models": {"both": {}, "only": {}}})

    names = [resolve_model(config(), name).name for name in ("both", "only", "neither")]

    assert names == ["both", "Cloud:only", "neither"]


def test_the_default_host():
    named = config("hosts: {a: {port: 1}, default: {port: 2}}")

    assert resolve_model(named, "m").host.url == "http://localhost:2/v1"
    assert resolve_model(config("server: {port: 3}"), "m").host.url == "http://localhost:3/v1"


@pytest.mark.parametrize(
    ("name", "url", "api"),
    [
        ("openai", "https://api.openai.com/v1", "openai"),
        ("anthropic", "https://api.anthropic.com/v1", "anthropic"),
        ("openrouter", "https://openrouter.ai/api/v1", "openai"),
    ],
)
def test_providers_need_no_entry(name, url, api):
    host = resolve_model(Config(), f"{name}:m").host

    assert (host.url, host.api, host.remote) == (url, api, True)
    assert host.key_variable == f"{name.upper()}_API_KEY"


@pytest.mark.parametrize(
    ("entry", "url"),
    [
        ({"host": "::1", "port": "81"}, "http://[::1]:81/v1"),
        ({"url": "http://box/custom", "api": "OpenAI"}, "http://box/custom"),
        ({"url": "http://box/completion", "api": "llama_cpp"}, "http://box/v1"),
        ({"url": "http://box/api/v1"}, "http://box/api/v1"),
        ({"url": "http://box/claude", "api": "anthropic"}, "http://box/claude/v1"),
    ],
)
def test_api_base(entry, url):
    assert parse_host("h", entry).url == url


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("http://box", "must hold `url:`"),
        ({}, "needs `url:`"),
        ({"url": "http://box", "port": 1}, "both"),
        ({"url": "box:8080"}, "needs an address"),
        ({"port": 70000}, "needs an address"),
        ({"host": "box:8080"}, "bare name"),
        ({"port": 1, "api": "gemini"}, "use openai, responses or anthropic"),
        ({"url": "http://me:hunter2@box"}, "password"),
        ({"port": 1, "api_key_env": "sk-hunter2"}, "not the key itself"),
    ],
)
def test_bad_entries(entry, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        parse_host("h", entry)

    assert "host 'h'" in str(raised.value) and "hunter2" not in str(raised.value)


def test_local_and_remote():
    local = ["localhost", "box", "a.lan", "a.ts.net", "10.0.0.1", "100.64.0.1", "::1", "fe80::1"]

    assert all(map(is_local, local))
    assert not any(map(is_local, ["example.com", "8.8.8.8", "2606:4700::1"]))
    assert parse_host("h", {"url": "https://localhost"}).remote
    assert not parse_host("h", {"url": "https://example.com", "remote": False}).remote


def test_options_go_alias_then_id_then_host(monkeypatch):
    settings = config(CONFIG + "thinking: {level: medium}")
    big, box, cloud = (resolve_model(settings, name) for name in ("big", "box:x", "cloud:x"))

    assert big.option("vision") == (False, "models.big")
    assert thinking_level(settings, big) == ("off", "models.ORG/HUGE")
    assert thinking_level(settings, box) == ("low", "hosts.box")
    assert thinking_level(settings, cloud) == ("medium", "file")
    assert [first_token_timeout(settings, ref) for ref in (box, cloud)] == [0, 120]
    monkeypatch.setenv("CHI_THINKING_LEVEL", "high")
    assert thinking_level(config(), big) == ("high", "variable")
    assert thinking_level(config(), big, "low") == ("low", "this session")


def test_warnings():
    odd = """
    hosts: {qwen3: {port: 1, thinking: on, samplng: {}}}
    models: {m: {window_tokens: lots, sampling: {stream: false, top_k: 1}}}
    model_aliases: {a: b, b: c}
    """
    expected = ["model family", "must be one of", "'sampling'?", "a number", "'stream'", "once"]

    for warning, part in zip(model_warnings(config(odd)), expected, strict=True):
        assert part in warning
    assert not list(model_warnings(config()))


def test_the_entries_in_the_docs_load_as_written():
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "servers.md").read_text() + (docs / "models.md").read_text()
    examples = [config(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]

    assert len(examples) == 7
    for example in examples:
        assert [*example.warnings, *model_warnings(example)] == []
        ref = resolve_model(example, example.text("default.model") or "big")
        assert ref.host.name in example.section("hosts")
    assert examples[5].section("hosts") == PROVIDERS


CLOUD = {"url": "https://cloud.example/v1"}
OFF = {"port": 1, "enabled": False}


@pytest.mark.parametrize(
    ("hosts", "name", "said"),
    [
        ({"cloud": CLOUD, "box": OFF}, "box:qwen", "host 'box' is disabled"),
        ({"cloud": CLOUD, "box": OFF}, "Box:8b", "host 'box' is disabled"),
        ({"cloud": CLOUD, "box": OFF}, "boxed", "host 'box' is disabled"),
        ({"openai": {"enabled": False}}, "openai:gpt", "host 'openai' is disabled"),
        ({"box": OFF, "cloud": CLOUD}, "qwen", "host 'box' is disabled"),
        ({"cloud": CLOUD, "default": OFF}, "qwen", "host 'default' is disabled"),
        ({"box": OFF}, "qwen", "host 'box' is disabled"),
        ({"cloud": CLOUD}, "box:qwen", "no host is named 'box'"),
        ({"near": {"port": 2}, "laptop": {"port": 1}}, "labtop:qwen", "no host is named"),
    ],
)
def test_a_prompt_never_goes_to_another_host_than_the_one_meant(hosts, name, said):
    config = Config({"hosts": hosts, "model_aliases": {"boxed": "box:qwen"}})
    with pytest.raises(ConfigError, match=said):
        resolve_model(config, name)
    with pytest.raises(ConfigError, match=said):
        resolve_stored(config, "box:qwen" if name == "boxed" else name)
