"""Parsing the shell commands under `hooks:`, in Claude Code's nested form or a flat one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

EVENTS = (
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"),
    *("Stop", "SubagentStop", "SessionStart", "SessionEnd", "Notification"),
)
# A Python hook's event name may be used for a shell hook too. This maps it to Claude Code's.
_CHI_EVENTS = {
    "before_tool_call": "PreToolUse",
    "after_tool_call": "PostToolUse",
    "before_turn": "UserPromptSubmit",
    "after_turn": "Stop",
    "session_start": "SessionStart",
    "session_end": "SessionEnd",
}
_KEYS = {"type", "command", "matcher", "timeout", "statusMessage"}
_DEFAULT_SECONDS = 60


class ShellHook(NamedTuple):
    event: str
    command: str
    # A regular expression for the whole of a tool's name. Empty matches all.
    matcher: str
    seconds: float

    def matches(self, *names: str) -> bool:
        return not self.matcher or any(re.fullmatch(self.matcher, name) for name in names)


def is_shell_entry(entry: object) -> bool:
    """Whether a hook entry is a shell command. Any other entry names a Python file."""
    return isinstance(entry, dict) and not {"command", "hooks", "type"}.isdisjoint(entry)


def hook_entries(section: object) -> Iterator[tuple[str, Any]]:
    """Each entry of a `hooks:` section, with its event."""
    for event, listed in section.items() if isinstance(section, dict) else ():
        if event != "hooks_dir" and listed:
            yield from ((str(event), one) for one in (listed if type(listed) is list else [listed]))


def shell_hooks(section: object) -> tuple[list[ShellHook], list[str]]:
    """Return the hooks that can run, and a message for each that can't."""
    hooks, problems = [], []
    for event, entry in hook_entries(section):
        if not is_shell_entry(entry):
            if event in EVENTS:
                problems.append(f"hooks.{event}: write each entry as `command: COMMAND`")
            continue
        group = entry.get("hooks", [entry])
        for handler in group if isinstance(group, list) else [group]:
            try:
                hooks.append(_hook(event, handler, entry.get("matcher")))
            except ValueError as error:
                problems.append(f"hooks.{event}: {error}")
    return hooks, problems


def _hook(event: str, handler: object, matcher: object) -> ShellHook:
    event = _CHI_EVENTS.get(event, event)
    if event not in EVENTS:
        raise ValueError(f"a command can't run at this event, only at {', '.join(EVENTS)}")
    if not isinstance(handler, Mapping) or handler.get("type", "command") != "command":
        raise ValueError("only hooks of `type: command` can run")
    if unknown := handler.keys() - _KEYS:
        raise ValueError(f"a command's entry has no key `{min(map(str, unknown))}`")
    command, seconds = handler.get("command"), handler.get("timeout", _DEFAULT_SECONDS)
    if not (isinstance(command, str) and command.strip()):
        raise ValueError("`command` must be a line for the shell")
    if type(seconds) not in (int, float) or not 0 < seconds <= 3600:
        raise ValueError("`timeout` must be a number of seconds, up to 3600")
    pattern = "" if matcher in (None, "*") else str(matcher)
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"`matcher` is not a regular expression: {error}") from error
    return ShellHook(event, command, pattern, seconds)
