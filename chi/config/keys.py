"""Reading config.yml by dotted keys, for `chi config`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from chi.config.load import Config
from chi.config.settings import FREE_SECTIONS, SETTINGS, Value
from chi.core import paths
from chi.core.errors import UsageError

_PART = r'"([^"]+)"|([^."]+)'


class ConfigValue(NamedTuple):
    key: str
    value: Any
    # Where the value came from: `default`, the file's name or a variable's name.
    source: str


def split_key(key: str) -> tuple[str, ...]:
    """Split a dotted key. A part that has dots is quoted: `models."qwen3.5".thinking`."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", key):
        raise UsageError(f"{key!r} is no key; one looks like retry.max")
    return tuple(quoted or bare for quoted, bare in re.findall(_PART, key))


def _join(parts: tuple[str, ...]) -> str:
    return ".".join(f'"{part}"' if "." in part else part for part in parts)


def in_free_section(key: str) -> bool:
    return _section_of(key) is not None


def _section_of(key: str) -> str | None:
    return next((one for one in FREE_SECTIONS if f"{key}.".startswith(f"{one}.")), None)


def written_at(config: Config, key: str) -> Any:
    """Return what config.yml holds at `key`, or None."""
    section = _section_of(key)
    if section is None:
        return config.raw(key)
    node = config.raw(section)
    for part in split_key(key)[len(split_key(section)) :]:
        node = (
            {str(name): node[name] for name in node}.get(part) if isinstance(node, dict) else None
        )
    return node


def entry(config: Config, key: str) -> ConfigValue:
    if key in SETTINGS:
        return ConfigValue(key, _value(config, key), _source(config, key))
    if not in_free_section(key):
        raise UsageError(no_such_key(key))
    value = written_at(config, key)
    return ConfigValue(key, value, "default" if value is None else paths.config_file().name)


def no_such_key(key: str) -> str:
    if inside := [other for other in SETTINGS if other.startswith(f"{key}.")]:
        return f"{key} is a group of keys: {', '.join(inside)}"
    complaints = Config({key: "any"}).warnings or [f"chi has no use for {key}"]
    return f"{complaints[0].removeprefix('config: ')}; chi config list shows the keys"


def entries(config: Config) -> Iterator[ConfigValue]:
    """Yield every setting, and then each value in the free-form sections."""
    yield from (entry(config, key) for key in SETTINGS)
    for section in FREE_SECTIONS:
        yield from _leaves(split_key(section), config.raw(section), paths.config_file().name)


def project_entries(settings: Mapping[str, Any], source: str) -> Iterator[ConfigValue]:
    """Yield what a project's file, named `source`, sets in the free-form sections."""
    for key, value in settings.items():
        if key not in SETTINGS:
            yield from _leaves(split_key(key), value, source)


def _leaves(parts: tuple[str, ...], node: Any, source: str) -> Iterator[ConfigValue]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _leaves((*parts, str(name)), value, source)
    elif node is not None:
        yield ConfigValue(_join(parts), node, source)


def _value(config: Config, key: str) -> Value:
    setting = SETTINGS[key]
    if setting.kind is bool:
        return config.flag(key)
    if config.source(key) == "default":
        return setting.default
    return config.text(key) if setting.kind is str else config.number(key)


def _source(config: Config, key: str) -> str:
    source, variable = config.source(key), SETTINGS[key].variable
    if source == "variable":
        is_ours = os.environ.get(f"CHI_{variable}", "").strip()
        return f"${'CHI' if is_ours else 'SAMAGOTCHI'}_{variable}"
    return paths.config_file().name if source == "file" else source
