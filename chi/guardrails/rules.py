"""One rule, as config.yml or a bundle writes it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from chi.config.glob import glob_matches
from chi.config.match import ModelMatch, ModelTraits
from chi.core.errors import ConfigError
from chi.core.patterns import SlowPatternError
from chi.core.text import nearest
from chi.guardrails import intent, matchers
from chi.guardrails.action import SHELL_TOOLS, Action
from chi.guardrails.verdicts import ASK, DENY, SCOPES, Vote

_MODES = ("auto", "strict")
_MATCH_KEYS = ("tool", "command", "path", *matchers.KEYWORD_FIELDS)
_KEYS = (*_MATCH_KEYS, "skip_read_only", "models", "modes", "verdict", "id", "reason", "scopes")


class Rule(NamedTuple):
    vote: Vote
    # Globs for the tools that the rule covers. With none, it covers every tool.
    tools: tuple[str, ...]
    conditions: Sequence[matchers.Matcher]
    modes: Sequence[str]
    models: ModelMatch | None
    # If the rule denies reading some files outright, this is their glob.
    denies_reading: str | None = None

    def in_force(self, mode: str, model: ModelTraits) -> bool:
        for_model = self.models is None or self.models.matching_entry(model) is not None
        return mode in self.modes and for_model

    def matches(self, action: Action) -> bool:
        named = _names_tool(self.tools, action.tool) or _names_tool(self.tools, action.name)
        try:
            return named and all(holds(action) for holds in self.conditions)
        except SlowPatternError:
            return True  # Matching is the safe side, since a rule only asks or denies.


@lru_cache(maxsize=1024)
def _names_tool(globs: tuple[str, ...], tool: str) -> bool:
    if not globs or ("shell" in globs and tool in SHELL_TOOLS):
        return True
    if tool in ("grep", "glob") and _names_tool(globs, "read"):
        return True
    # `mcp_my-files_read` names the tool that is known here as `mcp_my_files_read`.
    spellings = (*globs, *(re.sub(r"[-.](?![^\[]*\])", "_", glob) for glob in globs))
    return any(glob_matches(glob, tool) for glob in spellings)


def parse_rules(entries: Any, source: str, where: str) -> list[Rule]:
    """`source` is `config` or `bundle NAME`. A `ConfigError` names the first malformed rule."""
    if not isinstance(entries, list | None):
        raise ConfigError(f"{where}: `rules` must be a list")
    rules = []
    for number, entry in enumerate(entries or (), 1):
        name = str((isinstance(entry, dict) and entry.get("id")) or "")
        try:
            rules.append(_parse_rule(entry, name or f"rule-{number}", source))
        except ValueError as error:
            raise ConfigError(f"{where}, rule {name or number}: {error}") from error
    return rules


def _parse_rule(entry: Any, name: str, source: str) -> Rule:
    if not isinstance(entry, dict):
        raise ValueError("expected keys such as `tool` and `verdict`")
    for key in entry:
        if key not in _KEYS:
            guess = nearest(str(key).lower(), list(_KEYS))
            raise ValueError(
                f"unknown key `{key}`" + (f" (did you mean `{guess}`?)" if guess else "")
            )
    if not any(key in entry for key in _MATCH_KEYS):
        raise ValueError(f"it needs one of {', '.join(_MATCH_KEYS)}")
    verdict = str(entry.get("verdict")).lower()
    if verdict not in (ASK, DENY):
        raise ValueError("`verdict` must be ask or deny")
    reason = str(entry.get("reason") or f"it matches the rule {name}")
    scopes = _words(entry, "scopes", SCOPES) or SCOPES
    models, tools = _words(entry, "models"), intent.tool_names(_words(entry, "tool"))
    for key in ("command", "git", "touches", "rm"):
        if key in entry and tools and intent.WITHOUT_COMMANDS.issuperset(tools):
            raise ValueError(f"`{key}` can never match, as {tools[0]} runs no command; use `path`")
    return Rule(
        Vote(verdict, reason, scopes=scopes, source=source, rule=name),
        tools,
        list(_conditions(entry, source)),
        _words(entry, "modes", _MODES) or _MODES,
        ModelMatch.parse("|".join(models)) if models else None,
        _denied_glob(entry, tools) if verdict == DENY else None,
    )


def _denied_glob(entry: Mapping[str, Any], tools: tuple[str, ...]) -> str | None:
    conditions = {key for key in (*_MATCH_KEYS[1:], "skip_read_only") if entry.get(key)}
    if conditions != {"path"} or entry["path"].strip() == "outside_repo":
        return None
    return intent.path_glob(entry["path"]) if _names_tool(tools, "read") else None


def _conditions(entry: Mapping[str, Any], source: str) -> Iterator[matchers.Matcher]:
    skip_readers = entry.get("skip_read_only", False)
    if not isinstance(skip_readers, bool):
        raise ValueError("`skip_read_only` must be true or false")
    if skip_readers:
        yield lambda action: not action.is_reader
    for key in _MATCH_KEYS[1:]:
        if key in entry:
            yield _condition(key, entry[key], source)


def _condition(key: str, value: Any, source: str) -> matchers.Matcher:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"`{key}` must be text")
    if choices := matchers.KEYWORD_FIELDS.get(key):
        if value not in choices:
            raise ValueError(f"`{key}` must be {' or '.join(choices)}")
        return choices[value]
    if (key, value.strip()) == ("path", "outside_repo"):
        return matchers.path_outside_repo
    try:
        if key == "path":
            return matchers.path_matches(intent.path_glob(value))
        return matchers.command_matches(
            intent.command_pattern(value), shipped=source == "bundle guardrails"
        )
    except (re.error, OverflowError) as error:
        raise ValueError(f"`{key}` is not a valid regular expression: {error}") from error


def _words(entry: Mapping[str, Any], key: str, choices: Collection[str] = ()) -> tuple[str, ...]:
    if key not in entry:
        return ()
    words = entry[key] if isinstance(entry[key], list) else [entry[key]]
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise ValueError(f"`{key}` must be a word or a list of words")
    if choices and not set(words) <= set(choices):
        raise ValueError(f"`{key}` may hold only {', '.join(choices)}")
    return tuple(words)
