"""Splitting a file into passages: its functions, methods, tables or paragraphs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from chi.workspace.search.code import code_spans
from chi.workspace.search.kinds import PYTHON_ENDINGS, is_code
from chi.workspace.search.prose import paragraph_spans, table_spans
from chi.workspace.search.spans import Span

# A longer unit is cut, at a blank line if it has one. A function may be longer than the rest.
_MAX_LINES, _MAX_CHARS = 40, 2400
_MAX_FUNCTION_LINES, _MAX_FUNCTION_CHARS = 150, 8000

_TABLES = (".toml", ".ini", ".cfg")
_YAML = (".yml", ".yaml")
_DATA = (".csv", ".tsv", ".log", ".json", ".jsonl", ".ndjson")


class Passage(NamedTuple):
    path: str
    # Lines count from 1, and both ends are included.
    first_line: int
    last_line: int
    # The text of those lines, without the last line break. Only a very long line is cut.
    text: str
    # The enclosing definition, table or heading, such as `Session.send` or `Install > Linux`.
    name: str = ""
    # The functions, classes, constants and keys that it defines.
    defines: tuple[str, ...] = ()
    # How well it matches a query. Only the scores of one search can be compared.
    score: float = 0


def is_prose(path: str) -> bool:
    """Whether a file's name suggests sentences, and not code or data."""
    ending = os.path.splitext(path)[1].lower()
    return not is_code(path) and ending not in (*_TABLES, *_YAML, *_DATA)


def split_passages(path: str, text: str) -> list[Passage]:
    """The passages of a file, in order. The ending of `path` says what kind of file it is."""
    return [passage for _, passage in located_passages(path, text)]


def located_passages(path: str, text: str) -> Iterator[tuple[int, Passage]]:
    """Each passage, with the offset in `text` of its first character."""
    lines = text.split("\n")
    offsets = [0, *accumulate([len(line) + 1 for line in lines])]
    for span in _spans(path, lines):
        for start, stop in _pieces(span, lines, offsets):
            defines = span.defines
            if (start, stop) != span[:2]:
                piece = text[offsets[start] : offsets[stop]]
                defines = tuple(name for name in defines if name in piece)
            for begin, end in _cut_long_line(text, offsets[start], offsets[stop] - 1):
                yield begin, Passage(path, start + 1, stop, text[begin:end], span.name, defines)


def _spans(path: str, lines: list[str]) -> Iterator[Span]:
    ending = os.path.splitext(path)[1].lower()
    if is_code(path):
        return code_spans(lines, is_python=ending in PYTHON_ENDINGS)
    if ending in _TABLES or ending in _YAML:
        return table_spans(lines, is_yaml=ending in _YAML)
    return paragraph_spans(lines, has_markup=ending not in _DATA)


def _pieces(span: Span, lines: list[str], offsets: list[int]) -> Iterator[tuple[int, int]]:
    """Cut a span into line ranges that are within the limits, and start and end with text."""
    most_lines = _MAX_FUNCTION_LINES if span.is_function else _MAX_LINES
    most_chars = _MAX_FUNCTION_CHARS if span.is_function else _MAX_CHARS
    start = span.start
    while start < span.stop:
        if not lines[start].strip():
            start += 1
            continue
        stop = min(span.stop, start + most_lines)
        while stop > start + 1 and offsets[stop] - offsets[start] > most_chars:
            stop -= 1
        if stop < span.stop:
            second_half = range(stop, (start + stop) // 2, -1)
            stop = next((at for at in second_half if not lines[at].strip()), stop)
        while not lines[stop - 1].strip():
            stop -= 1
        yield start, stop
        start = stop


def _cut_long_line(text: str, begin: int, end: int) -> Iterator[tuple[int, int]]:
    if end - begin > _MAX_FUNCTION_CHARS:
        while end - begin > _MAX_CHARS:
            earliest, latest = begin + _MAX_CHARS // 2, begin + _MAX_CHARS
            breaks = (text.rfind(mark, earliest, latest) + 1 for mark in (". ", "。", " "))
            cut = next(filter(None, breaks), latest)
            yield begin, cut
            begin = cut
    yield begin, end
