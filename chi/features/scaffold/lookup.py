"""Finding the lines of a folder that a message is about, by the rare words that they share."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from chi.features.scaffold.folder import Folder

_SECONDS = 1.0
_LINE_CHARS = 300
_STEM = 6
_COMMON = """a about all an and any are as at be been but by can could did do does file files find
folder for from get give has have here how i if in is it its line lines look make many me mention
much my name no not now number of on one or our please project say says set should show so tell
that the their them there this to up us use used value was we were what when where which who why
will with would you your"""


class Hit(NamedTuple):
    score: float
    path: str
    line: str
    # The share of the message's telling words that the line, its file and its path hold.
    coverage: float


def stems(text: str) -> set[str]:
    """`MAX_RETRIES` counts as itself and as its parts."""
    words = re.findall(r"\w+", text)
    parts = (part for word in words for part in re.findall(r"[^\W_][^\W_A-Z]+|[^\W_]+", word))
    whole = {word.lower() for word in words if "_" in word}
    return whole | {part.lower().removesuffix("s")[:_STEM] for part in parts}


def best_lines(
    folder: Folder, paths: Iterable[str], without: str = "", hint: str = ""
) -> list[Hit]:
    """The best first. `without` is a file's name, which tells nothing about its own lines.

    Words of the message that are also in `hint` count double.
    """
    wanted = stems(folder.message.replace(without, "")) - stems(_COMMON)
    stressed = {word for word in stems(hint) if not word.isdigit()}
    if not wanted:
        return []
    deadline, total = time.monotonic() + _SECONDS, 0
    found: list[tuple[str, str, set[str], set[str]]] = []
    rough = re.compile("|".join(map(re.escape, wanted)), re.IGNORECASE)
    # Where time runs out, files with a wanted word in their path have been read, then shallow ones.
    for path in sorted(paths, key=lambda at: (not rough.search(at), at.count("/"))):
        if time.monotonic() > deadline:
            break
        lines = [line for line in (folder.text(path) or "").split("\n") if line.strip()]
        total += len(lines)
        short = (line for line in lines if len(line) <= _LINE_CHARS and rough.search(line))
        shared = {line: words for line in short if (words := stems(line) & wanted)}
        in_path = set() if without else stems(path) & wanted
        around = in_path.union(*shared.values())
        if in_path and lines and not shared:
            shared = {lines[0][:_LINE_CHARS]: set()}
        found += [(path, line, words, around) for line, words in shared.items()]
    counts = Counter(word for _, _, words, _ in found for word in words)

    def weight(words: set[str]) -> float:
        return sum(
            math.log(1 + total / (counts[word] or 1)) * (1 + (word in stressed))
            for word in sorted(words)
        )

    hits = (
        Hit(
            weight(words) + weight(around - words) / 2 * (not without),
            path,
            line,
            len(around) / len(wanted),
        )
        for path, line, words, around in found
    )
    return sorted(hits, key=lambda hit: -hit.score)
