"""The settings in force: a flag, else a variable, the project, config.yml or the default."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from chi.config.settings import (
    FREE_SECTIONS,
    IGNORED_FLAGS,
    IGNORED_KEYS,
    KEY_ALIASES,
    SETTINGS,
    Setting,
    Value,
)
from chi.config.yaml_file import read_mapping
from chi.core import paths
from chi.core.text import nearest

Scalar = TypeVar("Scalar", bool, int, float, str)

MCP_SERVERS = "bundles.mcp.servers"
# A project's value is added to these lists. For any other setting, it replaces the user's.
_ADDED_TO_BY_PROJECT = ("sandbox.hosts", "approved_commands")
# An unreadable true/false value counts as false, except for these, which must stay on.
_PROTECTIONS = ("checkpoints.enabled", "guardrails.enabled")
# Larger numbers would overflow a timeout or a memory limit.
_HUGE = 2**40
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
# Keys from other tools' configs, each with the chi key that the warning suggests.
_FOREIGN_KEYS = {
    "mcpservers": "bundles.mcp.servers",
    "mcp": "bundles.mcp.servers",
    "model": "default.model",
    "providers": "hosts",
    "aliases": "model_aliases",
}


class Config:
    """A snapshot of config.yml and the environment. Flags arrive as variables."""

    def __init__(
        self, data: Mapping[str, Any] | None = None, project: Mapping[str, Any] | None = None
    ) -> None:
        """Build the settings from config.yml's `data`.

        `project` holds what a trusted project sets, by dotted key. `chi/project/` has checked it.
        """
        self.data = _normalize_keys(data or {}, "")
        self.project = project or {}
        if servers := self.project.get(MCP_SERVERS):
            # The user's server wins over a project's of the same name, because logins are stored by
            # name.
            mcp = self.section("bundles.mcp") | {"servers": servers | self.section(MCP_SERVERS)}
            self.data["bundles"] = self.section("bundles") | {"mcp": mcp}
        for section in ("recap", "sandbox", "checkpoints"):
            if isinstance(self.data.get(section), bool):
                self.data[section] = {"enabled": self.data[section]}
        self.warnings = list(_check_keys(self.data, ""))
        problems = format_problems(self.data.get("format"))
        if hooks := self.data.get("hooks"):
            from chi.config.shell_hooks import shell_hooks

            problems += shell_hooks(hooks)[1]
        self.warnings += [f"config: {problem}" for problem in problems]
        self._values: dict[str, Value] = {}
        self._sources: dict[str, str] = {}
        for setting in SETTINGS.values():
            self._resolve(setting)

    def text(self, key: str) -> str:
        """Return a text setting, or "" if it is unset."""
        return str(self._values[key] or "")

    def flag(self, key: str) -> bool:
        return bool(self._values[key])

    def integer(self, key: str) -> int:
        """Return a whole-number setting, or 0 if it is unset."""
        return int(self._values[key] or 0)

    def number(self, key: str) -> float:
        """Return a numeric setting, or 0 if it is unset."""
        return float(self._values[key] or 0)

    def words(self, key: str) -> list[str]:
        """Split a text setting into items at commas, bars and spaces."""
        return self.text(key).replace("|", " ").replace(",", " ").split()

    def source(self, key: str) -> str:
        """Say where a value came from: `variable`, `project`, `file` or `default`."""
        return self._sources.get(key, "default")

    def raw(self, key: str) -> Any:
        """What the file holds at a dotted key, unchecked."""
        if key in self.data:
            return self.data[key]
        node: Any = self.data
        for part in key.split("."):
            node = node.get(part) if isinstance(node, dict) else None
        return node

    def section(self, key: str) -> dict[str, Any]:
        """A free-form mapping such as `hosts`; empty when absent."""
        node = self.raw(key)
        return {str(name): value for name, value in node.items()} if isinstance(node, dict) else {}

    def _resolve(self, setting: Setting) -> None:
        self._values[setting.key] = setting.default
        given, source = None if setting.file_only else paths.variable(setting.variable), "variable"
        if given is None:
            given, source = self.raw(setting.key), "file"
        if (ours := self.project.get(setting.key)) is not None:
            if setting.key in _ADDED_TO_BY_PROJECT:
                given, source = f"{as_text(given)}|{as_text(ours)}".strip("|"), "project"
            elif source == "file":
                given, source = ours, "project"
        if given is None:
            return
        try:
            self._values[setting.key] = convert(setting, given)
            self._sources[setting.key] = source
        except ValueError as error:
            if setting.kind is bool and setting.key not in _PROTECTIONS:
                self._values[setting.key] = False
            used = str(self._values[setting.key]).lower().replace("none", "the default")
            self.warnings.append(f"config: {setting.key} {error}; using {used}")


def convert(setting: Setting, given: Any, most: float = math.inf) -> Value:
    """Convert `given` to the setting's type. The `ValueError` says what was expected."""
    text = as_text(given)
    if setting.kind is bool:
        if text.lower() not in _BOOLEANS:
            raise ValueError(f"must be true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    if setting.kind is str:
        if "on" in setting.choices and text.lower() in _BOOLEANS:
            text = as_text(_BOOLEANS[text.lower()])
        if setting.choices and text.lower() not in setting.choices:
            raise ValueError(f"must be one of {', '.join(setting.choices)}, not {text!r}")
        return text.lower() if setting.choices else text
    if text.lower() == "off" and not setting.least:
        return 0
    with suppress(ValueError, OverflowError):
        number = float(text)
        in_range = math.isfinite(number) and setting.least <= number <= most
        if in_range and setting.kind(number) == number:
            return int(number) if setting.kind is int else number
    noun = "a whole number" if setting.kind is int else "a number"
    least = setting.least
    span = f"of at least {least:g}" if most >= _HUGE else f"from {least:g} to {most:g}"
    raise ValueError(f"must be {noun} {span}, not {text!r}")


def setting_value(
    given: Any,
    default: Scalar,
    *,
    least: float = 0,
    most: float = _HUGE,
    choices: Sequence[str] = (),
) -> Scalar:
    """As `convert`, for a bundle's setting, which has the type of its `default`."""
    rule = Setting("", type(default), default, "", choices=tuple(choices), least=least)
    return cast(Scalar, convert(rule, given, most))


def format_problems(section: object) -> list[str]:
    commands = section.values() if isinstance(section, dict) else [None]
    if section is None or all(isinstance(each, str) for each in commands):
        return []
    return ['`format` must hold globs, each with a command, such as "*.py": ruff format']


def as_text(value: Any) -> str:
    """Turn a YAML value back into the word that was typed. False is `off`; lists join with `|`."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return "|".join(as_text(item) for item in value if not isinstance(item, list))
    return "" if value is None else str(value).strip()


def _normalize_keys(node: Mapping[Any, Any], prefix: str) -> dict[Any, Any]:
    """Return `node` with each key in chi's spelling. If a key has two spellings, chi's wins."""
    known = (*SETTINGS, *FREE_SECTIONS, *IGNORED_FLAGS)
    respelled = {}
    for name, value in node.items():
        key = prefix + str(name).replace("-", "_")
        key = KEY_ALIASES.get(key, key)
        is_group = any(other.startswith(f"{key}.") for other in known)
        ours = key.removeprefix(prefix) if is_group or key in known else name
        if ours == name or ours not in node:
            is_nested = is_group and isinstance(value, dict)
            respelled[ours] = _normalize_keys(value, f"{key}.") if is_nested else value
    return respelled


def _check_keys(node: Mapping[Any, Any], prefix: str) -> Iterator[str]:
    known = [*SETTINGS, *FREE_SECTIONS, *IGNORED_KEYS, *IGNORED_FLAGS]
    for name, value in node.items():
        key = f"{prefix}{name}"
        if key in known:
            continue
        inside = [other for other in known if other.startswith(key + ".")]
        ours = _FOREIGN_KEYS.get(key.partition(".")[0].lower().replace("_", ""))
        if ours and not (inside and isinstance(value, dict)):
            yield f"config: unknown key '{key}' (did you mean '{ours}'?)"
        elif inside and isinstance(value, dict):
            yield from _check_keys(value, key + ".")
        elif inside and value is not None:
            yield f"config: '{key}' must hold keys such as '{inside[0]}'"
        elif not inside:
            guess = nearest(key.lower(), [*known, *{other.split(".")[0] for other in known}])
            yield f"config: unknown key '{key}'" + (f" (did you mean '{guess}'?)" if guess else "")


_loaded: tuple[object, Config] | None = None


def load_config() -> Config:
    """The current settings. The file is parsed again only when it or a variable has changed."""
    global _loaded
    path = paths.config_file()
    try:
        stat = path.stat()
        version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
    except (FileNotFoundError, NotADirectoryError):
        version = None
    except OSError:
        version = (0, 0, 0)  # Reading the file below raises an error that names the cause.
    ours = {name: os.environ[name] for name in os.environ if name.startswith(("CHI_", "SAMAG"))}
    if _loaded is None or _loaded[0] != (path, version, ours):
        _loaded = (path, version, ours), Config(read_mapping(path) if version else None)
    return _loaded[1]
