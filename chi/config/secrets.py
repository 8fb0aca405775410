"""Finding the variables that hold API keys, and keeping the keys away from commands."""

from __future__ import annotations

import os
from collections.abc import Iterable

from chi.config.load import Config, as_text

MASK = "[key hidden]"
# A shorter value is a placeholder such as `none`, and masking it would mangle ordinary text.
_MIN_KEY_LENGTH = 8
_MIN_REAL_KEY_LENGTH = 20
_USUAL_VARIABLES = frozenset(
    f"{provider}_API_KEY"
    for provider in (
        *("OPENAI", "ANTHROPIC", "OPENROUTER", "GEMINI", "GROQ", "XAI", "TOGETHER"),
        *("FIREWORKS", "MISTRAL", "DEEPSEEK", "LLAMA", "VLLM"),
    )
) | {"ANTHROPIC_AUTH_TOKEN"}


def key_variables(config: Config) -> frozenset[str]:
    """Return the providers' usual key variables, and each that a host names, even if disabled."""
    entries = (entry for entry in config.section("hosts").values() if isinstance(entry, dict))
    named = {as_text(entry.get("api_key_env")) for entry in entries}
    return _USUAL_VARIABLES | {*named, config.text("search.api_key_env")} - {""}


def scrubbed_environment(config: Config) -> dict[str, str]:
    """Return the environment for a command, without any variable that contains an API key."""
    names, keys = key_variables(config), key_values(config)
    return {
        name: value
        for name, value in os.environ.items()
        if name not in names and not any(_holds(value, key) for key in keys)
    }


def _holds(value: str, key: str) -> bool:
    """Whether a variable's value gives `key` away.

    A short placeholder key such as `lm-studio` must match whole, because it may also be part of
    PATH, which commands need.
    """
    return key in value if len(key) >= _MIN_REAL_KEY_LENGTH else key == value.strip()


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Mask API keys in a model's reply. All other text goes through `chi.secrets.masking`."""
    for key in keys:
        text = text.replace(key, MASK)
    return text


def key_values(config: Config) -> list[str]:
    values = {os.environ.get(name, "").strip() for name in key_variables(config)}
    # Longest first, in case one key contains another.
    return sorted((key for key in values if len(key) >= _MIN_KEY_LENGTH), key=len, reverse=True)
