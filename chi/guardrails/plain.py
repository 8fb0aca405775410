"""Splits simple command lines, which have only words, quotes, `<` and `; && || |`.

Only such a line can be proved to be read-only. Most lines are plain, so they never load the full
parser.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# The quantifiers are possessive, so that a line which isn't plain fails in one pass.
_TOKEN = r"""(?x)[ \t]*+(?:
    (?P<silenced>[12]?>[ ]?/dev/null|2>&1|>&2)(?=[\s;|]|&&|$)
  | (?P<input><[ ]?(?=[^\s<>(&]))
  | (?P<group>\((?!\()|\))
  | (?P<joint>&&|\|\||[;|\n])
  | (?P<word>(?:
        [^\s'"\\$`;&|<>(){}\#]++ | '[^']*+' | \\[^\n] | \$HOME\b
      | "(?:[^"\\$`]++ | \\[^\n] | \$HOME\b | \$(?=["|)]))*+"
    )++)(?![<>(\#])
)"""
_QUOTED = r"""\$?'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)"""
_KEYWORDS = frozenset({"!", "if", "for", "while", "until", "case", "select", "function", "[["})


class PlainCommand(NamedTuple):
    words: list[str]
    # True if the command reads the output of the one before it.
    piped: bool
    # The files that its input is redirected from.
    reads: list[str]


def split_plain(line: str, *, subshells: bool = False) -> list[PlainCommand] | None:
    """Split a line into commands. None if it expands, substitutes, writes a file or branches.

    `subshells` also allows parentheses, for a caller that doesn't follow `cd`.
    """
    commands = [PlainCommand([], False, [])]
    token, line, at = re.compile(_TOKEN), line.strip(" \t\n"), 0
    previous = None
    while at < len(line):
        found, last = token.match(line, at), commands[-1]
        if found is None or (previous == "input" and not found["word"]):
            return None
        at = found.end()
        if previous == "input":
            last.reads.append(unquote(found["word"]))
        elif found["word"]:
            if not last.words and found["word"] in _KEYWORDS:
                return None
            last.words.append(unquote(found["word"]))
        elif found["group"] and (not subshells or (found["group"] == "(" and last.words)):
            return None
        elif (found["joint"] or found["group"]) and (last.words or last.reads):
            commands.append(PlainCommand([], found["joint"] == "|", []))
        previous = found.lastgroup
    if any(one.reads and (not one.words or "/dev/" in " ".join(one.reads)) for one in commands):
        return None  # bash opens a connection for /dev/tcp.
    return [command for command in commands if command.words]


def unquote(word: str) -> str:
    """Remove a word's quotes and escapes. Expansions stay as they were written."""

    def inside(found: re.Match[str]) -> str:
        single, double, escaped = found.groups("")
        return single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped

    return re.sub(_QUOTED, inside, word, flags=re.DOTALL)
