"""The first words of a command, by which a user can allow similar commands."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from chi.guardrails.plain import split_plain
from chi.guardrails.programs import SHELLS, is_assignment, program_name, unwrap
from chi.guardrails.readers import reads

# Allowing one of these by its name alone would allow anything.
_NEEDS_AN_OPERAND = (
    r"python[\d.]*|node|deno|bun|ruby|perl|php|awk|sed|find|eval|source|\.|ssh"
    r"|git|npm|npx|pnpm|yarn|uvx?|pip[\d.]*|poetry|cargo|go|docker|kubectl"
)
_SUBCOMMAND = r"[a-z][\w:-]*"
_RUNS_ANOTHER = ("run", "exec", "-m")


def prefixes(line: str) -> list[str]:
    """Return a prefix for each command that isn't read-only, or none if any lacks one."""
    found = [_prefix(words) for words in _writing_commands(line) or ()]
    return list(dict.fromkeys(found)) if all(found) else []


def starts_with(line: str, allowed: Collection[str]) -> bool:
    """Whether each command of a plain line reads, or starts with an allowed prefix."""
    commands, starts = _writing_commands(line), [prefix.split(" ") for prefix in allowed]
    return commands is not None and all(
        any(words[: len(start)] == start for start in starts) for words in commands
    )


def _writing_commands(line: str) -> list[list[str]] | None:
    commands = split_plain(line)
    return [one.words for one in commands if not reads(one.words)] if commands else None


def _prefix(words: Sequence[str]) -> str:
    if not words or not re.fullmatch(r"[^\s-]\S*", words[0]) or is_assignment(words[0]):
        return ""
    name, (second, *_) = program_name(words[0]), [*words[1:], ""]
    if unwrap(words):
        return ""
    if second in _RUNS_ANOTHER and len(words) > 2:
        inner = _prefix(words[2:])
        return inner and f"{words[0]} {second} {inner}"
    if name in SHELLS or re.fullmatch(_NEEDS_AN_OPERAND, name):
        return f"{words[0]} {second}" if re.fullmatch(r"[^\s-]\S*", second) else ""
    return f"{words[0]} {second}" if re.fullmatch(_SUBCOMMAND, second) else words[0]
