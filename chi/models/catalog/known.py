"""The hosts and models that chi knows of without using the network."""

from __future__ import annotations

import os

from chi.config.host_entries import (
    EMBEDDED,
    PROVIDERS,
    configured_hosts,
    default_host,
    loopback_host,
    parse_host,
)
from chi.config.hosts import Host
from chi.config.load import Config
from chi.core.errors import ConfigError
from chi.core.files import read_json_object
from chi.models.embedded.files import PRESETS


def own_hosts(config: Config) -> list[Host]:
    """The servers that the user has pointed chi at, the default one first."""
    hosts = configured_hosts(config)
    if hosts or {config.source("server.host"), config.source("server.port")} != {"default"}:
        default = default_host(config)
        return [default, *(host for host in hosts.values() if host != default)]
    return []


def discovery_hosts(config: Config) -> list[Host]:
    """A loopback host for each of `discovery.ports`."""
    words = [word.strip("[]") for word in config.words("discovery.ports")]
    if [word.lower() for word in words] in (["off"], ["none"], ["false"], ["0"]):
        return []
    for word in filter(None, words):
        if not (word.isascii() and word.isdecimal() and len(word) < 6 and 0 < int(word) < 65536):
            raise ConfigError(f"config: discovery.ports must list ports or be off, not '{word}'")
    return [loopback_host(int(word)) for word in dict.fromkeys(words) if word]


def keyed_providers(config: Config) -> list[Host]:
    """The built-in remote hosts whose key variable is set."""
    taken = {name.lower() for name in config.section("hosts")}
    return [
        parse_host(name, entry)
        for name, entry in PROVIDERS.items()
        if name not in taken and os.environ.get(entry["api_key_env"], "").strip()
    ]


def known_models(config: Config) -> list[str]:
    """For completion: aliases, `models:` keys, cached model lists and the embedded models."""
    names = [*config.section("model_aliases"), *config.section("models")]
    for host in (*(own_hosts(config) or discovery_hosts(config)), *keyed_providers(config)):
        listed = read_json_object(host.catalog_file).get("models")
        names += [f"{host.name}:{name}" for name in listed] if isinstance(listed, dict) else []
    return list(dict.fromkeys([*names, *(f"{EMBEDDED}:{name}" for name in PRESETS)]))
