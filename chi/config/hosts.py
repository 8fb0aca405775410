"""Model references: which host and id a name stands for. Nothing here uses the network."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chi.config.host_entries import (
    EMBEDDED,
    PROVIDERS,
    Host,
    configured_hosts,
    default_host,
    disabled_error,
    disabled_hosts,
    find_host,
    parse_host,
)
from chi.config.load import Config, as_text
from chi.core.errors import ConfigError
from chi.core.files import read_json_object
from chi.core.text import nearest

__all__ = ["TINY", "Host", "ModelRef", "aliases", "resolve_model", "resolve_stored", "side_model"]

TINY = f"{EMBEDDED}:tiny"
# The tiny model's makers recommend temperature 0. It can loop at that, so its replies are capped.
_TINY_OPTIONS = {"sampling": {"temperature": 0}, "max_tokens": 1024}
_PROVIDER_NAMES = ("google", "gemini", "groq", "xai", "together", "fireworks")


@dataclass(frozen=True)
class ModelRef:
    host: Host
    # The model id that the server is sent.
    id: str
    # The resolved reference, which sessions store.
    name: str
    # What the user wrote, if that differs from `name`.
    typed: str | None = None
    alias: str | None = None
    # The `models:` entries that apply, each with its label, the most specific first.
    entries: tuple[tuple[str, Mapping[str, Any]], ...] = field(default=(), hash=False)

    @property
    def qualified(self) -> str:
        return f"{self.host.name}:{self.id}"

    @property
    def bare_host(self) -> dict[str, str] | None:
        """The host that a session stores beside an unprefixed name, so that it stays there."""
        is_bare = self.name == self.id
        return {"name": self.host.name, "address": self.host.place} if is_bare else None

    def options(self, key: str) -> list[tuple[Any, str]]:
        """Each value given for `key` with its source: the model's first, then the host's."""
        layers = (*self.entries, (f"hosts.{self.host.name}", self.host.options))
        return [(entry[key], label) for label, entry in layers if entry.get(key) is not None]

    def option(self, key: str) -> tuple[Any, str] | None:
        return next(iter(self.options(key)), None)


def aliases(config: Config) -> dict[str, str]:
    """Map each alias, in lower case, to the model that it stands for."""
    written = config.section("model_aliases").items()
    return {name.lower(): as_text(target) for name, target in written if as_text(target)}


def resolve_model(config: Config, name: str, cwd: Path | None = None) -> ModelRef:
    """Resolve a model name that the user gave. A model file's path is relative to `cwd`."""
    typed, known = name.strip(), aliases(config)
    host, model_id = (None, typed) if typed.lower() in known else _split(config, typed)
    alias = model_id if model_id.lower() in known else None
    if alias:
        its_host, model_id = _split(config, known[alias.lower()])
        if host and its_host and host.name != its_host.name:
            raise ConfigError(
                f"the alias '{alias}' is on host '{its_host.name}', not '{host.name}'; "
                f"use '{alias}' alone"
            )
        host = host or its_host
    if host and host.embedded:
        model_id = _embedded_id(model_id, cwd or Path())
    if host is None:
        _refuse_mistyped_host(config, model_id)
    return _reference(config, host, model_id, typed, alias)


def side_model(config: Config, prefix: str, usual: Callable[[], ModelRef]) -> ModelRef:
    """Resolve the model for a side job such as a recap, by default the one that `usual` returns.

    The settings `PREFIXmodel`, `PREFIXhost_ref` and `PREFIXbase_url` override it.
    """
    name, host, url = (config.text(prefix + key) for key in ("model", "host_ref", "base_url"))
    if host and not url and not find_host(config, host):
        raise ConfigError(f"{prefix}host_ref: {_unknown_host(config, host)}")
    if not (host or url):
        return resolve_model(config, name) if name else usual()
    model_id = name or usual().id
    if url:
        served_by = parse_host(prefix.partition(".")[0], {"url": url, "api": "openai"})
        return ModelRef(served_by, model_id, model_id)
    named, colon, bare = model_id.partition(":")
    if colon and named.lower() == host.lower():
        model_id = bare
    elif colon and find_host(config, named):
        raise ConfigError(f"{prefix}model is on host '{named}', but {prefix}host_ref is '{host}'")
    return resolve_model(config, f"{host}:{model_id}")


def resolve_stored(
    config: Config, name: str, typed: str | None = None, bare_host: Mapping[str, Any] | None = None
) -> ModelRef:
    """Resolve the model name that a session stored. It is an error if its host is gone."""
    host, model_id = _split(config, name)
    if bare_host and ":" not in name:
        host = _find_stored_host(config, str(bare_host.get("name")), str(bare_host.get("address")))
        with suppress(ConfigError):
            host = None if host == _host_for_bare_id(config, model_id) else host
    # chi stores an id that has a colon together with its host, but samagotchi stores `qwen3:8b`
    # bare.
    if (
        host is None
        and (prefix := _possible_host_prefix(name))
        and name != config.text("default.model")
    ):
        raise _unknown_host(config, prefix)
    if host and host.embedded:
        model_id = _embedded_id(model_id, Path("/"))
    alias = typed if typed and typed.lower() in aliases(config) else None
    return _reference(config, host, model_id, typed or name, alias)


def _find_stored_host(config: Config, name: str, address: str) -> Host:
    """Find a session's host by name, or by address if its entry has been renamed."""
    hosts = configured_hosts(config) or {"default": default_host(config)}
    if name.lower() in disabled_hosts(config):
        raise disabled_error(name)
    named = hosts.get(name.lower())
    at_address = (host for host in (named, *hosts.values()) if host and host.place == address)
    placed = next(at_address, None)
    # The name `default` may now mean another server, so there the address counts first.
    if host := (placed or named) if name == "default" else (named or placed):
        return host
    raise ConfigError(f"its host '{name}' ({address}) is no longer under `hosts:`")


def _split(config: Config, text: str) -> tuple[Host | None, str]:
    prefix, colon, rest = text.partition(":")
    if rest.startswith("//"):
        raise ConfigError("a URL is not a model; add that server with `chi bootstrap URL`")
    if not colon or "/" in prefix:
        return None, text
    if host := find_host(config, prefix):
        return host, rest.strip()
    if "/" in rest or prefix.lower() in _PROVIDER_NAMES:
        raise _unknown_host(config, prefix)
    return None, text


def _possible_host_prefix(text: str) -> str:
    """The text before a colon, unless the whole looks like a tagged id such as `qwen3:8b`."""
    prefix, colon, rest = text.partition(":")
    is_tag = "/" in prefix or re.match(r"latest|[eq]?[0-9]", rest, re.IGNORECASE)
    return prefix if colon and not is_tag else ""


def _refuse_mistyped_host(config: Config, model_id: str) -> None:
    """Refuse an id whose prefix looks like a mistyped host, such as `bx:qwen` for `box:qwen`.

    Read as a plain id, it would send the conversation to a host that the user didn't mean.
    """
    prefix = _possible_host_prefix(model_id).lower()
    if prefix in ("", "ft"):  # OpenAI's fine-tuned models are `ft:…`.
        return
    host = _host_for_bare_id(config, model_id)
    names = [name.lower() for name in config.section("hosts")]
    if not _lists(host, model_id) and (host.remote or nearest(prefix, names)):
        advice = f"if that is all the model's id, write {host.name}:{model_id}"
        raise ConfigError(f"{_unknown_host(config, prefix)}, or {advice}")


def _unknown_host(config: Config, name: str) -> ConfigError:
    hosts = ", ".join(dict.fromkeys([*configured_hosts(config), EMBEDDED, *PROVIDERS]))
    return ConfigError(f"no host is named '{name}' (hosts: {hosts}); `chi bootstrap` adds one")


def _reference(
    config: Config, host: Host | None, model_id: str, typed: str, alias: str | None
) -> ModelRef:
    if not model_id:
        raise ConfigError(f"'{typed}' names no model; `chi models` lists them")
    stays_bare = False
    if host is None:
        host = _host_for_bare_id(config, model_id)
        stays_bare = host == default_host(config) and ":" not in model_id
    qualified = f"{host.name}:{model_id}"
    name = model_id if stays_bare else qualified
    written = {key.lower(): (key, entry) for key, entry in config.section("models").items()}
    spellings = dict.fromkeys(text.lower() for text in (typed, alias or typed, qualified, model_id))
    found = [written[text] for text in spellings if text in written]
    entries = [(f"models.{key}", entry) for key, entry in found if isinstance(entry, dict)]
    if qualified == TINY:
        entries.append(("built in", _TINY_OPTIONS))
    return ModelRef(host, model_id, name, None if typed == name else typed, alias, tuple(entries))


def _host_for_bare_id(config: Config, model_id: str) -> Host:
    """Choose the host for a bare id: the default host, unless only another is known to list it."""
    default, hosts = default_host(config), configured_hosts(config)
    disabled = disabled_hosts(config)
    if len(hosts) > 1 or disabled:
        for host in (default, *hosts.values()):
            if _lists(host, model_id):
                return host
    names = [name.lower() for name in config.section("hosts")]
    for name, entry in disabled.items():
        # The id was meant for this disabled host if the host lists it, or would be the default one.
        meant_for_it = name == ("default" if "default" in names else names[0])
        meant_for_it &= default.remote or not hosts
        with suppress(ConfigError):
            meant_for_it |= _lists(parse_host(name, entry), model_id)
        if meant_for_it:
            raise disabled_error(name, f", or name another host, as in HOST:{model_id}")
    return default


def _lists(host: Host, model_id: str) -> bool:
    listed = read_json_object(host.catalog_file).get("models")
    return isinstance(listed, dict) and model_id in listed


def _embedded_id(written: str, cwd: Path) -> str:
    """Check an embedded model's id. A path becomes absolute, as a session may resume anywhere."""
    if written.lower() in ("default", "tiny"):
        return written.lower()
    if not written.lower().endswith(".gguf"):
        raise ConfigError(
            f"'{EMBEDDED}:{written}' is not a model; "
            "after the colon put default, tiny, PATH.gguf or ORG/REPO/FILE.gguf"
        )
    file = os.path.abspath(cwd / os.path.expanduser(written))
    on_hub = written.count("/") >= 2 and written[0] not in "/.~" and ".." not in written.split("/")
    return written if on_hub and not os.path.exists(file) else file
