"""Guesses which command an unknown program runs, as in `uv run git push`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from chi.guardrails.programs import SHELLS, is_wrapper, program_name

# These programs' arguments are data, or are analysed exactly elsewhere.
_TAKE_DATA = """[ ack ag alias apropos awk basename cat cd chi chmod chown command cp curl cut diff
dirname du echo egrep eval export fgrep file find gh git grep head help info jq less ln ls man mkdir
mv pgrep printf read rg rm rmdir rsync sed sort stat tail tar tee test tldr touch tr trap type wc
wget whatis whereis which"""
_RUN_NOTHING = frozenset(_TAKE_DATA.split())
# After one of these come the names of packages or topics.
_NAMING = ("install", "uninstall", "add", "remove", "search", "show", "info", "help", "upgrade")
# Rules look into these programs' arguments and folder, not only their text.
_FOLLOWED = ("git", "rm", "find", "eval", "cp", "mv", "tee", "sed", *SHELLS)
_TAKE_CODE = ("-c", "--call", "--command", "--run")
_TAKE_ONLY_CODE = ("ssh", "tmux", "screen", "parallel", "concurrently", "hyperfine", "script")
_MAX_START_WORD, _MAX_COMMAND_WORDS = 24, 64


def may_run_another(words: Sequence[str]) -> bool:
    return words[0] not in _RUN_NOTHING and words[0] not in SHELLS


def later_commands(words: Sequence[str]) -> Iterator[list[str]]:
    """Each run of arguments that could be a command."""
    for at, word in enumerate(words[1:_MAX_START_WORD], 1):
        if at <= 2 and word in _NAMING:
            return
        if word and not word.startswith("-") and " " not in word:
            yield [program_name(word), *words[at + 1 : at + _MAX_COMMAND_WORDS]]
            if not may_run_another([program_name(word)]) and words[at - 1] in ("run", "exec", "--"):
                return


def is_followed(words: Sequence[str]) -> bool:
    return words[0] in _FOLLOWED or is_wrapper(words[0])


def quoted_commands(words: Sequence[str]) -> Iterator[str]:
    """Yield quoted shell code, as in `npx -c 'git push'`. Python's `-c` is not shell code."""
    for before, word in pairwise(words):
        takes_code = before in _TAKE_CODE and not any(
            "python" in one for one in words[:_MAX_START_WORD]
        )
        if " " in word and (takes_code or words[0] in _TAKE_ONLY_CODE):
            yield word
