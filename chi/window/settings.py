"""The `llm_context` settings: parsing them, storing them in a session, and resolving them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from chi.config.settings import SETTINGS
from chi.core.errors import UsageError

if TYPE_CHECKING:
    from chi.config.hosts import ModelRef
    from chi.config.load import Config

LAYERS = ("stale", "forget")
RULES = SETTINGS["llm_context.apply"].choices
SESSION = "the session"
_BUDGETS = range(4_000, 10_000_001)


class ContextSettings(NamedTuple):
    strategy: tuple[str, ...] = ()
    apply: str = "payoff"
    # 0 means no budget.
    budget_tokens: int = 0
    protect_steps: int = 3
    stale_edits: bool = False
    # Where the strategy, the apply rule and the budget each came from.
    sources: Mapping[str, str] = {}

    @property
    def summary(self) -> str:
        """The settings and their sources on one line, for `/stats`."""
        sources = self.sources
        return (
            f"{','.join(self.strategy) or 'none'} ({sources['strategy']}); "
            f"apply {self.apply} ({sources['apply']}); "
            f"budget {self.budget_tokens or 'off'} ({sources['budget_tokens']})"
        )


def resolve(
    stored: Any, ref: ModelRef, config: Config, warn: Callable[[str], None]
) -> ContextSettings:
    """Take each field from the session, else its model, else its host, else the general setting."""
    own = readable(stored) or {}
    values, sources = {}, {}
    for key, (read, fallback) in _READERS.items():
        name = f"llm_context.{key}"
        if key in own:
            given, sources[key] = own[key], SESSION
        elif option := ref.option(f"llm_context_{key}"):
            given, (section, _, entry) = option[0], option[1].partition(".")
            sources[key] = f"hosts entry '{entry}'" if section == "hosts" else f"models: {entry}"
        else:
            given = config.integer(name) if key == "budget_tokens" else config.text(name)
            sources[key] = name
        try:
            values[key] = read(given)
        except ValueError as error:
            values[key] = read(fallback)
            warn(f"llm context ({sources[key]}): {error}; using {fallback}")
    return ContextSettings(
        tuple(values["strategy"]),
        values["apply"],
        values["budget_tokens"],
        config.integer("llm_context.protect_steps"),
        config.flag("llm_context.stale_edits"),
        sources,
    )


def readable(stored: Any) -> dict[str, Any] | None:
    """Return the session's own valid values as they are saved, or None if it has none."""
    own: dict[str, Any] = {}
    for key, (read, _) in _READERS.items():
        value = stored.get(key) if isinstance(stored, dict) else None
        if key == "budget_tokens":
            if type(value) is int and (value == 0 or value in _BUDGETS):
                own[key] = value
        elif isinstance(value, str) or (key == "strategy" and isinstance(value, list)):
            try:
                own[key] = read(value)
            except ValueError:
                continue
    return own or None


def apply_typed(
    stored: Any, *, strategy: str | None = None, apply: str | None = None, budget: str | None = None
) -> Any:
    """Return `stored` updated with the values that a user typed.

    Invalid stored ones are dropped.
    """
    typed = {"strategy": strategy, "apply": apply, "budget_tokens": budget}
    if all(text is None for text in typed.values()):
        return stored
    own = readable(stored) or {}
    for key, text in typed.items():
        if text is None:
            continue
        if text.strip().lower() == "default":
            own.pop(key, None)
            continue
        try:
            own[key] = _typed_budget(text) if key == "budget_tokens" else _READERS[key][0](text)
        except ValueError as error:
            raise UsageError(f"llm context: {error}") from None
    # Keep the keys that chi doesn't know, since a newer program may have written them.
    unknown = (
        {k: v for k, v in stored.items() if k not in typed} if isinstance(stored, dict) else {}
    )
    return {key: own[key] for key in typed if key in own} | unknown or None


def _strategy(value: Any) -> list[str]:
    if value == [] or value is False:
        return []
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    words = text.lower().replace(",", " ").replace("|", " ").split()
    if set(words) == {"none"}:
        return []
    if not words or not set(words) <= set(LAYERS):
        raise ValueError(f"a strategy is none alone, or stale, forget or both, not {text!r}")
    return [layer for layer in LAYERS if layer in words]


def _rule(value: Any) -> str:
    rule = str(value).strip().lower()
    if rule not in RULES:
        raise ValueError(f"an apply rule is one of {', '.join(RULES)}, not {str(value)!r}")
    return rule


def _budget(value: Any) -> int:
    text = "off" if value is False else str(value).strip().lower().replace("_", "")
    if text == "off":
        return 0
    digits = text.removesuffix("k")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 20):
        raise ValueError(f"a budget is off, or tokens such as 64000 or 64k, not {str(value)!r}")
    return int(digits) * (1000 if digits != text else 1)


def _typed_budget(text: str) -> int:
    tokens = _budget(text)
    if tokens and tokens not in _BUDGETS:
        raise ValueError(f"a budget is from 4,000 to 10,000,000 tokens, not {tokens:,}")
    return tokens


# For each field: its parser, and the value to use when the config's is invalid.
_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "strategy": (_strategy, "none"),
    "apply": (_rule, "payoff"),
    "budget_tokens": (_budget, "off"),
}
