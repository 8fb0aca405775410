"""What the config says about one model: its thinking level, sampling and limits."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from chi.config.host_entries import configured_hosts, parse_switch
from chi.config.hosts import ModelRef, aliases
from chi.config.load import Config, as_text
from chi.config.settings import SCAFFOLDS, SETTINGS, THINKING_LEVELS
from chi.core.text import nearest

_REMOTE_FIRST_TOKEN_SECONDS = 120
_RESERVED_FIELDS = (
    *("model", "messages", "prompt", "stream", "stream_options", "tools", "tool_choice", "stop"),
    *("n_predict", "max_tokens", "n", "parallel_tool_calls", "response_format", "cache_prompt"),
    "system",
)
_NUMBER_KEYS = ("window_tokens", "max_tokens", "first_token_timeout")
_MODEL_KEYS = (
    *("profile", "thinking", "scaffold", "sampling", "vision", *_NUMBER_KEYS),
    *("llm_context_strategy", "llm_context_apply", "llm_context_budget_tokens"),
)
_HOST_KEYS = (
    *("url", "host", "port", "api", "transport", "api_key_env", "enabled", "remote"),
    *("max_concurrency", *_MODEL_KEYS),
)
_FAMILY = r"(qwen|llama|gemma|mistral|phi|deepseek|granite|smollm|gpt-oss)[0-9.]*"


def thinking_level(config: Config, ref: ModelRef, chosen: str | None = None) -> tuple[str, str]:
    """Return the thinking level and its source. `chosen` is the level set for the session."""
    return choice(config, ref, "thinking", "thinking.level", chosen)


def choice(
    config: Config, ref: ModelRef, key: str, setting: str, chosen: str | None
) -> tuple[str, str]:
    """Return a setting's value for one model, and its source.

    The session's choice wins, then a variable, then `key` in the model's or host's entry, and last
    the general setting.
    """
    choices = SETTINGS[setting].choices
    if chosen in choices:
        return str(chosen), "this session"
    if config.source(setting) != "variable":
        for value, label in ref.options(key):
            if (word := as_text(value).lower()) in choices:
                return word, label
    return config.text(setting), config.source(setting)


def sampling(ref: ModelRef) -> dict[str, Any]:
    """Merge the host's sampling fields and the model's, which win. None means "don't send"."""
    merged: dict[str, Any] = {}
    for fields, _ in reversed(ref.options("sampling")):
        if isinstance(fields, dict):
            merged |= {key: value for key, value in fields.items() if _sendable(key, value)}
    return merged


def vision(ref: ModelRef) -> bool | None:
    found = ref.option("vision")
    return parse_switch(found[0]) if found else None


def number_option(ref: ModelRef, key: str) -> tuple[float, str] | None:
    """The first usable number given for `key`, and its source."""
    numbers = ((_number(value), label) for value, label in ref.options(key))
    return next(((number, label) for number, label in numbers if number is not None), None)


def max_tokens(config: Config, ref: ModelRef) -> int:
    """Return the most tokens that a reply may have. 0 leaves that to the server."""
    own, _ = number_option(ref, "max_tokens") or (0, "")
    return int(own) or config.integer("default.max_tokens")


def first_token_timeout(config: Config, ref: ModelRef) -> float:
    """Return the seconds allowed until the first token. 0 means no limit."""
    if found := number_option(ref, "first_token_timeout"):
        return found[0]
    if config.source("server.first_token_timeout") != "default":
        return config.number("server.first_token_timeout")
    return _REMOTE_FIRST_TOKEN_SECONDS if ref.host.remote else 0


def model_warnings(config: Config) -> Iterator[str]:
    """Yield a warning for each likely mistake in `hosts:`, `models:` and `model_aliases:`."""
    for host in configured_hosts(config).values():
        if re.fullmatch(_FAMILY, host.name.lower()):
            yield (
                f"config: host '{host.name}' is named like a model family, "
                f"so an id such as '{host.name}:8b' is read as this host's '8b'"
            )
        yield from _check_entry(f"hosts.{host.name}", host.options, _HOST_KEYS)
    for section in ("models", "model_aliases"):
        if not isinstance(config.raw(section), dict | None):
            yield f"config: `{section}:` must map names to values; ignoring it"
    for name, entry in config.section("models").items():
        if isinstance(entry, dict):
            yield from _check_entry(f"models.{name}", entry, _MODEL_KEYS)
        elif entry is not None:
            yield f"config: models.{name} must hold keys such as `thinking`; ignoring it"
    known = aliases(config)
    for alias, target in known.items():
        if target.lower() in known and target.lower() != alias:
            yield f"config: alias '{alias}' points to the alias '{target}', but aliases apply once"


def _check_entry(label: str, entry: Mapping[str, Any], known: tuple[str, ...]) -> Iterator[str]:
    for key, value in entry.items():
        if key not in known:
            guess = nearest(str(key), list(known))
            hint = f" (did you mean '{guess}'?)" if guess else ""
            yield f"config: unknown key '{label}.{key}'{hint}"
        elif value is not None and (expected := _expectation(key, value)):
            yield f"config: {label}.{key} must be {expected}; ignoring it"
        elif key == "sampling" and value:
            for name in (name for name in value if not _sendable(name, value[name])):
                yield f"config: {label}.sampling can't set '{name}'; ignoring it"


def _expectation(key: str, value: object) -> str | None:
    """Describe the values that `key` takes, or return None if `value` is one of them."""
    words = {"thinking": THINKING_LEVELS, "scaffold": SCAFFOLDS}.get(key)
    if words and as_text(value).lower() not in words:
        return f"one of {', '.join(words)}"
    if key in (*_NUMBER_KEYS, "max_concurrency") and _number(value) is None:
        return "a number from 0 up"
    if key in ("vision", "remote", "enabled") and parse_switch(value) is None:
        return "true or false"
    if key == "sampling" and not isinstance(value, dict):
        return "a mapping such as {temperature: 0.6}"
    return None


def _sendable(name: object, value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return isinstance(name, str) and name not in _RESERVED_FIELDS


def _number(value: object) -> float | None:
    try:
        number = 0 if value is False else float(as_text(value))
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
