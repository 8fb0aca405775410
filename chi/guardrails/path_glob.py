"""A rule's `path:` glob. Unlike in a shell, `**` crosses folders wherever it stands."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

from chi.core.patterns import compile_glob

_TOKENS = r"(?s)\*\*/|/\*\*$|\*\*|\[[^\]]+\]|\\?."
# These are the equivalents in wcmatch's syntax. There, a single choice `{a}` needs a comma.
_RESPELLED = {"**/": "{,*/**/}", "/**": "{,/**}", "**": "{*,*/**/*}"}
_MAX_SPELLINGS = 4096


class PathGlob:
    def __init__(self, glob: str) -> None:
        """Raise `ValueError` for a glob that could never match, as a rule must not fail
        silently.
        """
        pieces: list[str] = []
        opened: list[int] = []
        for token in re.findall(_TOKENS, glob):
            if token == "{":
                opened.append(len(pieces))
            elif token == "}" and opened:
                inside = pieces[opened.pop() + 1 :]
                pieces += [",", *inside] if "," not in inside else []
            elif token.startswith("[") and any(
                a > b for a, b in re.findall("(.)-(.)", token[1:-1])
            ):
                raise ValueError(f"`path` is not a valid glob: {token} runs backwards")
            starts_name = not pieces or pieces[-1].endswith("/")
            pieces.append(token if token == "**/" and starts_name else _RESPELLED.get(token, token))
        if opened:
            raise ValueError("`path` is not a valid glob: a { is never closed")
        if _spellings(pieces) > _MAX_SPELLINGS:
            raise ValueError("`path` has too many { } and ** to match in time; split the rule")
        self._glob, self._pattern = glob, "".join(pieces)
        is_simple = glob.isascii() and not set(glob) & set("[{\\")
        self._literals = re.split("[*?/]", glob.lower()) if is_simple else []

    def covers(self, path: str) -> bool:
        # This quick test rules out most paths without loading wcmatch, which is slow to import.
        if path.isascii() and not all(literal in path.lower() for literal in self._literals):
            return False
        # No wcmatch wildcard matches `.`, the work tree itself, so try another name in its place.
        return self._match(path) or (path == "." and self._match("\ufffd"))

    @cached_property
    def _match(self) -> Callable[[str], bool]:
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE
        either = "|".join(glob.translate(self._pattern, flags=flags, limit=0)[0])
        match = compile_glob(either, self._glob).match
        return lambda path: bool(path and match(path))


def _spellings(pieces: list[str]) -> int:
    """Count the patterns that wcmatch would expand the braces into."""
    # Each open brace has the count before it, and the count of its finished alternatives.
    braces: list[tuple[int, int]] = []
    ways = 1
    for piece in pieces:
        if piece == "{":
            braces.append((ways, 0))
        elif piece == "," and braces:
            before, finished = braces.pop()
            braces.append((before, finished + ways))
            ways = before
        elif piece == "}" and braces:
            ways += braces.pop()[1]
        elif piece in _RESPELLED.values():
            ways *= 2
    return ways
