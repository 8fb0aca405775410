"""A question about the whole input: each part is read, and the notes are merged into one."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from chi.plugin.helpers import one_line

from ..context.index import Window, read_through
from ..context.packs import Entry
from ..nodes import Node
from .passages import Finding, Passage, passages_of, stemmed
from .reader import Ask, closest, news, support

Item = TypeVar("Item")
Result = TypeVar("Result")
_SOURCES_A_NOTE, _MOST_SOURCES = 4, 8
# A summary has more words of its own than an answer has.
_GROUNDED = 0.3


def parts_of(entries: Mapping[str, Entry], chars: int) -> Iterator[list[Window]]:
    """The input in order, in parts of at most `chars`. Small files share one."""
    part: list[Window] = []
    room = chars
    for path, line, text, *_ in read_through(entries, lambda: None):
        while text:
            end = len(text) if len(text) <= chars else text.rfind("\n", 0, chars) + 1 or chars
            if part and end + len(path) > room:
                yield part
                part, room = [], chars
            part.append(Window(path, line, text[:end]))
            room -= end + len(path)
            line, text = line + text.count("\n", 0, end), text[end:]
    if part:
        yield part


def shown(part: Sequence[Window]) -> str:
    pieces, path = [], None
    for window in part:
        pieces.append(window.text if window.path == path else f"\n[{window.path}]\n{window.text}")
        path = window.path
    return "".join(pieces).strip()


async def each(
    items: Iterable[Item],
    total: int,
    work: Callable[[Item], Awaitable[Result]],
    node: Node,
    at_once: int,
) -> list[Result]:
    """In order, with progress on `node`. Only `at_once` items are in memory at a time."""
    results: dict[int, Result] = {}
    waiting, began = enumerate(items), time.monotonic()

    async def take_turns() -> None:
        for at, item in waiting:
            results[at] = await work(item)
            left = (time.monotonic() - began) / len(results) * (total - len(results))
            node.show(f"{len(results)} of {total}" + f", {left / 60:.0f} min left" * (left > 60))

    node.show(f"0 of {total}")
    workers = [asyncio.create_task(take_turns()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return [results[at] for at in sorted(results)]


def borne_out(said: str, question: str, passages: Sequence[Passage]) -> str:
    """The sentences that the passages support. One invented name needn't cost a whole note."""
    sentences = dict.fromkeys(re.split(r"(?<=[.!?])\s+", said))
    return " ".join(s for s in sentences if support(news(s, question), passages, _GROUNDED))


class MapReduce:
    def __init__(self, ask: Ask, question: str, chars: int, at_once: int) -> None:
        self._ask, self._question = ask, question
        self._chars, self._at_once = chars, at_once
        # What there is to show if it is stopped.
        self.notes: list[Finding] = []

    async def run(self, parts: Iterable[list[Window]], total: int, parent: Node) -> Finding | None:
        with Node(parent, "batch", "reading everything") as node:
            read = await each(
                parts, total, lambda part: self._note(part, node), node, self._at_once
            )
        notes = [note for note in read if note]
        while len(notes) > 1:
            groups = list(self._groups(notes))
            with Node(parent, "batch", "merging the notes") as node:
                notes = await each(
                    groups, len(groups), lambda group: self._merge(group, node), node, self._at_once
                )
        return notes[0] if notes else None

    async def _note(self, part: list[Window], node: Node) -> Finding | None:
        said = await self._ask(shown(part), self._question, node)
        paths = [Passage(window.path, window.line, window.path) for window in part]
        passages = [passage for window in part for passage in passages_of(window)]
        said = borne_out(said, self._question, [*passages, *stemmed(paths)])
        if not (sources := closest(news(said, self._question), passages)):
            return None
        self.notes.append(Finding(one_line(said, self._chars // 3), sources[:_SOURCES_A_NOTE]))
        return self.notes[-1]

    async def _merge(self, notes: list[Finding], node: Node) -> Finding:
        if len(notes) == 1:
            return notes[0]
        text = "\n".join(dict.fromkeys(note.text for note in notes))
        merged = await self._ask(text, self._question, node)
        said = borne_out(merged, self._question, stemmed([Passage("", 1, text)])) or text
        sources = [source for note in notes for source in note.sources]
        words = news(said, self._question)
        sources.sort(key=lambda source: -sum(source.has(word.stems) for word in words))
        return Finding(one_line(said, self._chars // 3), sources[:_MOST_SOURCES])

    def _groups(self, notes: list[Finding]) -> Iterator[list[Finding]]:
        """A note takes at most a third of a part, so each round leaves fewer."""
        group: list[Finding] = []
        for note in notes:
            if sum(len(other.text) + 1 for other in (*group, note)) > self._chars:
                yield group
                group = []
            group.append(note)
        yield group
