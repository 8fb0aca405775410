"""Corrects common slips in a rule's fields, so that the rule does what its author meant."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

# These are other agents' names for chi's tools.
_ALIASES = {
    **dict.fromkeys(("bash", "sh", "zsh", "exec", "run", "command", "terminal"), "shell"),
    "read_file": "read",
    "write_file": "write",
    "edit_file": "edit",
    "fetch": "web_fetch",
    "webfetch": "web_fetch",
}
_COMMON = ("shell", "execute", "task_create", "read", "write", "edit", "web_fetch", "delegate")
WITHOUT_COMMANDS = frozenset({"read", "write", "edit", "grep", "glob", "web_fetch"})


def tool_names(words: Iterable[str]) -> tuple[str, ...]:
    """Return the names as written, which may be plugins' tools, plus the tools likely meant."""
    names = []
    for word in words:
        for name in re.findall(r"(?:\{[^}]*\}|[^\s,|])+", word.lower()):
            near = get_close_matches(name, _COMMON, 1, 0.75) if name.isidentifier() else []
            slips = [one for one in near if set(name) <= set(one) and len(name) <= len(one)]
            names += [name, *([_ALIASES[name]] if name in _ALIASES else slips)]
    return tuple(dict.fromkeys(names))


def command_pattern(text: str) -> str:
    """Repair a pattern.

    YAML turns a double-quoted `\\b` into a backspace, and `>` adds a newline.
    """
    pattern = text.replace("\b", r"\b").strip("\n")
    if stray := re.search(r"[\x00-\x07\x0b\x0c\x0e-\x1f]", pattern):
        raise ValueError(f"`command` holds the control character {stray[0]!a}; use single quotes")
    if not (literal := re.fullmatch(r"(?s)/(.+)/(i?)", pattern)):
        return pattern
    inner = f"(?{literal[2]}:{literal[1]})"
    # `/etc/` may be a folder or a regex literal, so match both readings.
    return inner if re.search(r"^\^|\$$|\\[bsA]| ", literal[1]) else rf"{pattern}|^{inner}( |$)"


def path_glob(text: str) -> str:
    """Extend a path without wildcards to everything below it, in case it is a folder."""
    glob = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text.strip())
    is_name = not set(glob.rpartition("/")[2]) & set("*?[{}")
    return glob.rstrip("/") + "/**" if is_name and glob != "." else glob
