"""Removing a definition, a list, a line, or one entry of a line."""

from __future__ import annotations

import re

from chi.features.scaffold.guided.editing import edit, is_singled_out, no_change, rewrite
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.message import numbers_in
from chi.features.scaffold.guided.outline import Line
from chi.features.scaffold.guided.spans import SpanEdit, read_span

# An entry is taken before the line that opens its list, if it scores this share of that line.
_ENTRY_SHARE = 0.6


async def remove(job: Job) -> str:
    every = await job.find_lines()
    if every and every[0].line.is_function and _is_only_described(job, every[0].line):
        return await edit(job)
    if not (hits := [hit for hit in every if _may_go(job, hit)]):
        raise no_change(job, [])
    said = {*job.message.words, *job.message.quotations}
    close = [hit for hit in hits if hit.score >= _ENTRY_SHARE * hits[0].score]
    close.sort(key=lambda hit: -len(hit.matched))
    hits = [hit for hit in close if any(one.text in said for one in hit.line.values)] or [
        *close,
        *hits,
    ]
    entries = (one for one in hits if hits[0].line in one.line.parents[-1:])
    entry = next(entries, None) if hits[0].line.role == "list" else None
    line = (entry if entry and entry.score >= _ENTRY_SHARE * hits[0].score else hits[0]).line
    said, there = numbers_in(job.message.text), numbers_in(line.text)
    if line.role == "setting" and said & there and said - there:
        return await edit(job)  # The message gives what takes the number's place.
    if text := _without_named_item(job, line):
        return await job.replace(line, text)
    if line.role in ("definition", "list") or "," not in _outside_strings(line.text).rstrip(", "):
        return await _remove_block(job, line)
    span = await read_span(job.steps, line.path, line.number, line.number)
    if change := await rewrite(job, span, may_only_delete=True):
        return await job.apply(change)
    raise no_change(job, hits)


def _is_only_described(job: Job, function: Line) -> bool:
    """Whether the message tells what the function does, so that the function must stay."""
    is_called = re.search(rf"\b{re.escape(function.key)}\([^)]", job.message.text)
    is_named = function.key in job.message.identifiers
    return is_named and bool(is_called)


def _may_go(job: Job, hit: Hit) -> bool:
    """A whole definition goes only if the message spells out its name."""
    if job.message.files and hit.path not in job.message.files:
        return False
    if hit.line.role == "definition":
        return hit.line.key in job.message.names
    if hit.line.role == "prose" and hit.line.text.startswith("#"):
        return False  # The section would stay behind.
    is_in_named_file = hit.path in (*job.message.files, *job.message.hinted_files)
    return is_in_named_file or is_singled_out(job, hit)


def _outside_strings(text: str) -> str:
    return re.sub(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", '""', text)


def _without_named_item(job: Job, line: Line) -> str:
    """For a line of several items, of which the message names one. Else empty."""
    if line.role == "definition" or "," not in _outside_strings(line.text).rstrip(", "):
        return ""
    for word in (*job.message.quotations, *job.message.words):
        item = rf"""(?<![\w.-])(["']?){re.escape(word)}(?:[<>=~][^"']*)?\1(?![\w.-])"""
        for pattern in (rf"{item}\s*,\s*", rf"\s*,\s*{item}"):
            if word != line.key and len(re.findall(pattern, line.text)) == 1:
                return re.sub(pattern, "", line.text).rstrip()
    return ""


async def _remove_block(job: Job, line: Line) -> str:
    first, last, texts = line.number, line.last, job.project.lines(line.path)
    if line.role == "definition" or line.is_table:
        while first > 1 and texts[first - 2].lstrip().startswith(("@", "#", "//", "/*", "*")):
            first -= 1
        while last < len(texts) and not texts[last].strip():
            last += 1
    change = SpanEdit(await read_span(job.steps, line.path, first, last), ())
    if not change.parses(job.project):  # The last entry of a JSON list leaves a comma behind.
        span = await read_span(job.steps, line.path, max(first - 1, 1), last)
        change = SpanEdit(span, (span.lines[0].removesuffix(","),))
    if not change.parses(job.project):
        raise no_change(job, [Hit(0, line, frozenset(), frozenset())])
    return await job.apply(change)
