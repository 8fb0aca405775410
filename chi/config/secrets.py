"""Provider keys: which variables hold them, and keeping their values to the requests."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from chi.config.load import Config, as_text
from chi.core.events import Event
from chi.core.messages import Message, ToolCall

Value = TypeVar("Value")

MASK = "[key hidden]"
# Anything shorter is a placeholder such as `none`, and masking it would mangle ordinary text.
_SHORTEST_KEY = 8
_SHORTEST_REAL_KEY = 20
_USUAL_VARIABLES = frozenset(
    f"{provider}_API_KEY"
    for provider in (
        *("OPENAI", "ANTHROPIC", "OPENROUTER", "GEMINI", "GROQ", "XAI", "TOGETHER"),
        *("FIREWORKS", "MISTRAL", "DEEPSEEK", "LLAMA", "VLLM"),
    )
) | {"ANTHROPIC_AUTH_TOKEN"}


def key_variables(config: Config) -> frozenset[str]:
    """The providers' usual variables, and each that a host names, even a disabled one."""
    entries = (entry for entry in config.section("hosts").values() if isinstance(entry, dict))
    return _USUAL_VARIABLES | {as_text(entry.get("api_key_env")) for entry in entries} - {""}


def scrubbed_environment(config: Config) -> dict[str, str]:
    """The environment for a command: no key, not even under a second name or inside a URL."""
    names, keys = key_variables(config), key_values(config)
    return {
        name: value
        for name, value in os.environ.items()
        if name not in names and not any(_holds(value, key) for key in keys)
    }


def _holds(value: str, key: str) -> bool:
    """A placeholder such as `lm-studio` may be part of PATH, which a command can't do without."""
    return key in value if len(key) >= _SHORTEST_REAL_KEY else key == value.strip()


def mask(value: Value, config: Config) -> Value:
    """A text, a JSON value or a message, with every key replaced."""
    keys = key_values(config)
    return cast(Value, _without(keys, value)) if keys else value


class Masker:
    """`mask` for the places through which everything passes. It looks keys up once per config."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._known: tuple[Config | None, list[str]] = None, []

    def __call__(self, value: Value) -> Value:
        if self._known[0] is not (config := self._config()):
            self._known = config, key_values(config)
        return cast(Value, _without(self._known[1], value)) if self._known[1] else value


def _without(keys: list[str], value: Any) -> Any:
    if isinstance(value, str):
        for key in keys:
            value = value.replace(key, MASK)
    elif isinstance(value, dict):
        return {name: _without(keys, each) for name, each in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(_without(keys, each) for each in value)
    elif isinstance(value, Message | ToolCall | Event):
        fields = _without(keys, vars(value))
        return value if fields == vars(value) else type(value)(**fields)
    return value


def key_values(config: Config) -> list[str]:
    values = {os.environ.get(name, "").strip() for name in key_variables(config)}
    # Longest first, in case one key contains another.
    return sorted((key for key in values if len(key) >= _SHORTEST_KEY), key=len, reverse=True)
