"""Showing a model the text that its `old_text` most likely meant."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from heapq import nlargest

_CANDIDATES = 8
_COMPARED_CHARS = 1000
_SHOWN_CHARS = 3000
_MIN_SIMILARITY = 0.4


def explain_miss(text: str, wanted: str) -> str:
    lines, wanted_lines = text.split("\n"), wanted.strip("\n").split("\n")

    def passage(start: int) -> str:
        return "\n".join(lines[start : start + len(wanted_lines)])

    def similarity(start: int) -> float:
        ours, theirs = (_squeezed(each)[:_COMPARED_CHARS] for each in (wanted, passage(start)))
        return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()

    start = max(_candidates(lines, wanted_lines), key=similarity, default=None)
    if start is None or similarity(start) < _MIN_SIMILARITY:
        return "Nothing in it is close; read the file again."
    end = min(start + len(wanted_lines), len(lines))
    where = f"line {end}" if end == start + 1 else f"lines {start + 1}-{end}"
    only_blanks = _squeezed(wanted) in _squeezed(passage(start))
    how = "; only whitespace differs" if only_blanks else ""
    return (
        f"The nearest text is at {where}{how}. Copy it exactly, or give start_line and end_line:\n"
        + passage(start)[:_SHOWN_CHARS]
    )


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _candidates(lines: list[str], wanted_lines: list[str]) -> list[int]:
    """Guess where the passage starts. Each shared fragment votes, and a rare one counts more."""
    offsets = {
        fragment: offset
        for offset, line in enumerate(wanted_lines)
        for fragment in _fragments(line)
    }
    holders = defaultdict(list)
    for number, line in enumerate(lines):
        for fragment in _fragments(line) & offsets.keys():
            holders[fragment].append(number)
    votes = Counter[int]()
    for fragment, numbers in holders.items():
        for number in numbers:
            votes[max(number - offsets[fragment], 0)] += 1_000_000 // len(numbers)
    return nlargest(_CANDIDATES, sorted(votes), key=votes.__getitem__)


def _fragments(line: str) -> set[str]:
    """Split words into pieces of up to four letters, so a misspelt word still partly matches."""
    return set(re.findall(r"\w{1,4}|[^\w\s]+", line[:_COMPARED_CHARS].lower()))
