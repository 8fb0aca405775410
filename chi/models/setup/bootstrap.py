"""From an address to a config entry: what kind of server is there, and how to name it."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from chi.config.edit import Changes
from chi.config.host_entries import (
    DEFAULT_PORT,
    EMBEDDED,
    PROVIDERS,
    configured_hosts,
    default_host,
    is_local,
    is_variable_name,
    parse_host,
)
from chi.config.hosts import Host, ModelRef, resolve_model
from chi.config.load import Config
from chi.core.errors import ChiError, ConfigError, ModelError, UsageError
from chi.core.events import EventSink
from chi.models.calls.pool import ModelPool
from chi.models.catalog import entries
from chi.models.catalog.known import discovery_hosts
from chi.models.catalog.list_hosts import HostListing, ask_hosts
from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.types import ChatMessage, Request, ToolSpec

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TEST_SECONDS = 120
_TEST_TOOL = ToolSpec("clock", "Tell the time.", {"type": "object", "properties": {}})


class KeyNeededError(UsageError):
    """The server wants a key, and no variable was named."""


class FoundServer(NamedTuple):
    host: Host
    # The kind of server: llama.cpp, Ollama, Anthropic or OpenAI-compatible.
    kind: str
    models: list[str]


class ConfigUpdate(NamedTuple):
    # The name by which the model can be chosen once the changes are saved.
    model: str
    changes: Changes


async def scan(config: Config) -> list[str]:
    """The URLs of the model servers on `discovery.ports`."""
    listings = await ask_hosts(config, discovery_hosts(config))
    return [each.host.url for each in listings if not each.error or each.error.kind == "auth"]


async def examine(config: Config, target: str, key_variable: str | None) -> FoundServer:
    """Find out what answers at `host[:port]`, a URL or a provider's name."""
    if key_variable and not is_variable_name(key_variable):
        raise UsageError("--key-env takes the name of a variable, not the key itself")
    errors = []
    for host in _candidates(config, target, key_variable):
        async with aclosing(HostClient(host, lambda: config)) as server:
            try:
                return await _identify(server)
            except Fault as fault:
                if fault.kind == "auth" and not host.key_variable:
                    raise KeyNeededError(
                        f"{server.label} wants a key; put it in a variable and pass --key-env VAR"
                    ) from None
                if fault.kind == "auth":
                    raise server.explain(fault) from None
                errors.append(server.explain(fault))
    raise next((error for error in errors if error.kind != "connection"), errors[-1])


def _candidates(config: Config, target: str, key_variable: str | None) -> Iterator[Host]:
    for url in urls_for(target.strip()):
        entry: dict[str, Any] = {"url": url, "api": "openai"}
        entry = next((dict(known) for known in PROVIDERS.values() if known["url"] == url), entry)
        try:
            bare = parse_host("new", entry)
        except ConfigError as error:
            raise UsageError(f"the server {error.__cause__}") from None
        if key_variable and bare.remote and "://" not in target and url.startswith("http:"):
            raise UsageError(f"chi sends a key unencrypted only if you write it out: {url}")
        existing = _existing(config, bare)
        if variable := key_variable or (existing and existing.key_variable):
            entry["api_key_env"] = variable
        yield parse_host(name_for(url), entry | ({"api": existing.api} if existing else {}))


def urls_for(target: str) -> list[str]:
    if target.lower() in PROVIDERS:
        return [PROVIDERS[target.lower()]["url"]]
    if "://" in target:
        base = re.sub(r"/(chat/completions|responses|messages|models)$", "", target.rstrip("/"))
        return [base] if base.count("/") > 2 else [f"{base}/v1", base]
    if target.isdecimal():
        target = f"localhost:{target}"
    machine, slash, path = target.partition("/")
    path = f"/{path}".rstrip("/") if slash and path else "/v1"
    has_port = re.search(r":[0-9]+$", machine)
    is_domain = "." in machine and re.search(r"[a-zA-Z]", machine)
    plain = f"http://{machine}{'' if has_port else f':{DEFAULT_PORT}'}{path}"
    return [f"https://{machine}{path}", plain] if is_domain else [plain]


async def _identify(server: HostClient) -> FoundServer:
    host = server.host
    is_llama = not host.remote and bool(await entries.llama_props(server))
    models = await entries.list_models(server)
    if not (is_llama or host.remote) and any(
        facts.owner == "llamacpp" for facts in models.values()
    ):
        # llama.cpp lists its model to anyone; only /props tells whether the key is right.
        await server.fetch("/props", entries.lookup_seconds(server), native=True)
    kind = "Anthropic" if host.api == "anthropic" else "OpenAI-compatible"
    if is_llama or entries.is_ollama(server, models):
        kind = "llama.cpp" if is_llama else "Ollama"
    return FoundServer(host, kind, HostListing(host, models).chat_models or list(models))


def name_for(url: str) -> str:
    machine = urlsplit(url).hostname or ""
    if machine in _LOOPBACK:
        return "local"
    if is_local(machine) or not re.search(r"[a-z]", machine) or ":" in machine:
        return "lan" if is_local(machine) else "remote"
    labels = machine.rstrip(".").split(".")
    return labels[-3] if len(labels) > 2 and labels[-2] in ("co", "com", "ac") else labels[-2]


def _existing(config: Config, host: Host) -> Host | None:
    hosts = configured_hosts(config).values()
    return next((other for other in hosts if _place(other) == _place(host)), None)


def _place(host: Host) -> str:
    return host.url.replace("//localhost:", "//127.0.0.1:")


def config_update(
    config: Config, found: FoundServer, model_id: str, name: str | None
) -> ConfigUpdate:
    """Work out what config.yml needs for this server, which is nothing if it is there already."""
    changes: dict[tuple[str, ...], Any] = {}
    if existing := _existing(config, found.host):
        name = existing.name
        if found.host.key_variable != existing.key_variable:
            changes["hosts", name, "api_key_env"] = found.host.key_variable
    else:
        name = _free_name(config, found.host.name, name)
        if _uses_implicit_host(config) and _place(default_host(config)) != _place(found.host):
            # The first entry becomes the default host, so the one in use must stay first.
            host, port = config.text("server.host"), config.integer("server.port")
            changes["hosts", "default"] = {"host": host, "port": port}
        changes["hosts", name] = dict(found.host.options)
    model = f"{name}:{model_id}"
    default = str(config.raw("default.model") or "")
    if not default or (default == f"{EMBEDDED}:tiny" and not existing):
        changes["default", "model"] = model
    return ConfigUpdate(model, changes)


def _uses_implicit_host(config: Config) -> bool:
    """Whether default.model runs on the `server.*` host, which stands in for a missing `hosts:`."""
    with suppress(ConfigError):
        ref = resolve_model(config, config.text("default.model"))
        return ref.host.name == "default" and not configured_hosts(config)
    return False


def _free_name(config: Config, suggested: str, asked: str | None) -> str:
    taken = {EMBEDDED, *map(str.lower, config.section("hosts"))}
    if asked is None:
        names = (f"{suggested}{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if name not in taken)
    if not re.fullmatch(r"[A-Za-z][\w.-]*", asked):
        raise UsageError("--name takes letters, digits, `.`, `-` and `_`, starting with a letter")
    if asked.lower() in taken:
        raise ChiError(f"a host is already named '{asked}'; choose another --name")
    return asked


async def try_chat(config: Config, host: Host, model_id: str, emit: EventSink) -> float:
    """Send one tiny request without retries, and return the seconds that it took.

    The request offers a tool, as every turn does, because some models fail only then.
    """
    once = Config({**config.data, "retry": {"max": 0}})
    request = Request("", [ChatMessage("user", "Say hello.")], [_TEST_TOOL], max_tokens=16)
    started = time.monotonic()
    async with aclosing(ModelPool(lambda: once)) as pool:
        try:
            async with asyncio.timeout(_TEST_SECONDS):
                await pool.get(ModelRef(host, model_id, model_id)).complete(request, emit)
        except TimeoutError:
            raise ModelError(f"no answer in {_TEST_SECONDS} s") from None
    return time.monotonic() - started
