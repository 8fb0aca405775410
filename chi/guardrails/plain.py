"""Command lines so plain that their meaning is certain: words, quotes and `; && || |`.

Only such a line can be proved to be a reader. Most lines are plain, and never load the parser.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# Possessive, so that a line which isn't plain is given up on in one pass.
_TOKEN = r"""(?x)[ \t]*+(?:
    (?P<silenced>[12]?>[ ]?/dev/null|2>&1|>&2)(?=[\s;|]|&&|$)
  | (?P<joint>&&|\|\||[;|\n])
  | (?P<word>(?:
        [^\s'"\\$`;&|<>(){}\#]++ | '[^']*+' | \\[^\n] | \$HOME\b
      | "(?:[^"\\$`]++ | \\[^\n] | \$HOME\b | \$(?=["|)]))*+"
    )++)(?![<>\#])
)"""
_QUOTED = r"""\$?'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)"""
_KEYWORDS = frozenset({"!", "if", "for", "while", "until", "case", "select", "function", "[["})


class PlainCommand(NamedTuple):
    words: list[str]
    # It reads what the command before it prints.
    piped: bool


def split_plain(line: str) -> list[PlainCommand] | None:
    """The line's commands, or None if it expands, substitutes, redirects or branches."""
    commands = [PlainCommand([], piped=False)]
    token, line, at = re.compile(_TOKEN), line.strip(" \t\n"), 0
    while at < len(line):
        found = token.match(line, at)
        if found is None:
            return None
        at = found.end()
        if found["word"]:
            if not commands[-1].words and found["word"] in _KEYWORDS:
                return None
            commands[-1].words.append(unquote(found["word"]))
        elif found["joint"] and commands[-1].words:
            commands.append(PlainCommand([], piped=found["joint"] == "|"))
    return [command for command in commands if command.words]


def unquote(word: str) -> str:
    """A word without its quotes and escapes. Expansions stay as they were written."""

    def inside(found: re.Match[str]) -> str:
        single, double, escaped = found.groups("")
        return single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped

    return re.sub(_QUOTED, inside, word, flags=re.DOTALL)
