"""Splitting documents into paragraphs, and configuration files into tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from chi.workspace.search.spans import Span

_HEADING = re.compile(r"(#{1,6}) +(.+?)[ #]*$")
_UNDERLINE = re.compile(r"([=\-~^*+])\1{2,}\s*$")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_TABLE = re.compile(r"\[\[?([^\[\],]+)\]\]?\s*(?:[#;].*)?$")
_YAML_KEY = re.compile(r"([\w.\"'-]+):(?:\s|$)")
_KEY = re.compile(r"\s*[\"']?([\w.-]+)[\"']?\s*[=:]")


def paragraph_spans(lines: list[str], has_markup: bool) -> Iterator[Span]:
    """Yield paragraphs, each named for its section. A heading joins the paragraph below it."""
    headings: dict[int, str] = {}
    underlines: list[str] = []
    # The first line of the headings that have no paragraph yet.
    waiting: int | None = None
    for start, stop in _blocks(lines, has_markup):
        heading_lines = 0
        if has_markup and (heading := _HEADING.match(lines[start][:300])):
            level, title, heading_lines = len(heading[1]), heading[2], 1
        elif has_markup and stop > start + 1 and (rule := _UNDERLINE.match(lines[start + 1])):
            if rule[1] not in underlines:
                underlines.append(rule[1])
            level, title, heading_lines = underlines.index(rule[1]) + 1, lines[start][:300], 2
        if heading_lines:
            headings = {at: text for at, text in headings.items() if at < level}
            headings[level] = title.strip()
        first = start if waiting is None else waiting
        if stop - start == heading_lines:
            waiting = first
        else:
            waiting = None
            yield Span(first, stop, " > ".join(headings.values()))
    if waiting is not None:
        yield Span(waiting, len(lines), " > ".join(headings.values()))


def _blocks(lines: list[str], has_markup: bool) -> Iterator[tuple[int, int]]:
    """Yield runs of lines between blank lines and headings, keeping fenced code whole."""
    start: int | None = None
    fence = ""
    for at, line in enumerate(lines):
        if fence:
            fence = "" if line.lstrip().startswith(fence) else fence
            continue
        is_blank = not line.strip()
        if start is not None and (is_blank or (has_markup and _HEADING.match(line[:300]))):
            yield start, at
            start = None
        if start is None and not is_blank:
            start = at
        if has_markup and (opened := _FENCE.match(line)):
            fence = opened[1]
    if start is not None:
        yield start, len(lines)


def table_spans(lines: list[str], is_yaml: bool) -> Iterator[Span]:
    """Each table of a TOML or INI file, or each top-level key of a YAML file."""
    names = {0: ""}
    for at, line in enumerate(lines):
        if header := (_YAML_KEY if is_yaml else _TABLE).match(line[:300]):
            start = at
            while start and lines[start - 1].startswith(("#", ";")):
                start -= 1
            names[start] = header[1].strip()
    for start, stop in pairwise([*names, len(lines)]):
        keys = (key[1] for line in lines[start:stop] if (key := _KEY.match(line[:300])))
        yield Span(start, stop, names[start], tuple(dict.fromkeys(keys)))
