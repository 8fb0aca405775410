"""Finding the words in a command or a path that are near misses of a known name."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

_WORD = re.compile(r"""[^\s'"=:;,|&<>()`]+""")
_SEGMENT, _PART = re.compile(r"\w(?:[\w.-]*\w)?"), re.compile(r"[^\W_]+")
_LONG_NAME = 10


class Slip(NamedTuple):
    start: int
    wrong: str
    right: str


class Speller(NamedTuple):
    names: Collection[str]
    ignored: Collection[str]
    min_length: int
    # 0 chooses the distance by the name's length.
    max_distance: int
    cwd: Path

    def slips(self, text: str) -> Iterator[Slip]:
        # Stop at a here-document, which is a file's content.
        checked = re.split(r"<<-?\s*['\"]?\w", text, maxsplit=1)[0]
        for word in _WORD.finditer(checked):
            for segment in _SEGMENT.finditer(text, *word.span()):
                around = text[max(segment.start() - 1, 0) : segment.end() + 1]
                if set(around) & set("*?[]{$") or self._is_known(segment[0]):
                    continue
                found = self._slips_in(segment)
                if found and not self._exists(text[word.start() : segment.end()]):
                    yield from found

    def _slips_in(self, segment: re.Match[str]) -> list[Slip]:
        """Check a segment such as `my-projct` as a whole, and then its parts, such as `projct`."""
        for tokens in ([segment], _PART.finditer(segment.string, *segment.span())):
            near = ((token, self._meant(token[0])) for token in tokens)
            if found := [Slip(token.start(), token[0], name) for token, name in near if name]:
                return found
        return []

    def _is_known(self, token: str) -> bool:
        return token.casefold() in map(str.casefold, (*self.names, *self.ignored))

    def _exists(self, path: str) -> bool:
        return os.path.lexists(self.cwd / os.path.expanduser(path.replace("$HOME", "~")))

    def _meant(self, token: str) -> str | None:
        if len(token) < self.min_length or self._is_known(token):
            return None
        near = []
        for name in self.names:
            allowed = self.max_distance or (1 if len(name) < _LONG_NAME else 2)
            if len(name) < self.min_length or abs(len(name) - len(token)) > allowed:
                continue
            if (edits := distance(token.casefold(), name.casefold())) <= allowed:
                near.append((edits, name))
        return min(near)[1] if near else None


def corrected(text: str, slips: Collection[Slip]) -> str:
    for start, wrong, right in sorted(slips, reverse=True):
        text = text[:start] + right + text[start + len(wrong) :]
    return text


def distance(one: str, other: str) -> int:
    """Return the edit distance, where swapping two adjacent letters counts as one edit."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            substitution = 0 if letter == theirs else 1
            costs = [row[-1] + 1, rows[-1][j] + 1, rows[-1][j - 1] + substitution]
            if i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], theirs):
                costs.append(rows[-2][j - 2] + 1)
            row.append(min(costs))
        rows.append(row)
    return rows[-1][-1]
