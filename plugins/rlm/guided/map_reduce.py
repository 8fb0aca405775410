"""A question about the whole input: each part is read, and the notes are merged into one."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from chi.plugin.helpers import one_line
from chi.plugin.search import Passage, read_passages

from ..context.packs import PackedFile
from ..nodes import Node
from .quotes import Evidence, Finding, Quote, new_terms, quotes_of
from .reader import ModelReader

Item = TypeVar("Item")
Result = TypeVar("Result")
_SOURCES_A_NOTE, _MAX_SOURCES = 4, 8
# The share of a sentence's words that the text must have. A summary has many words of its own.
_GROUNDED = 0.3


def parts_of(entries: Mapping[str, PackedFile], chars: int) -> Iterator[list[Passage]]:
    """The input in order, in parts of at most `chars`. Small files share one."""
    part: list[Passage] = []
    room = chars
    for path, entry in entries.items():
        for _, passage in read_passages(path, entry, lambda: None):
            line, text = passage.first_line, passage.text
            while text:
                end = len(text) if len(text) <= chars else text.rfind("\n", 0, chars) + 1 or chars
                if part and end + len(path) > room:
                    yield part
                    part, room = [], chars
                part.append(passage._replace(first_line=line, text=text[:end]))
                room -= end + len(path)
                line, text = line + text.count("\n", 0, end), text[end:]
    if part:
        yield part


def _shown(part: Sequence[Passage]) -> str:
    pieces, path = [], None
    for passage in part:
        pieces.append(passage.text if passage.path == path else f"[{passage.path}]\n{passage.text}")
        path = passage.path
    return "\n".join(pieces)


async def map_with_progress(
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
            estimate = f", {left / 60:.0f} min left" if left > 60 else ""
            node.show(f"{len(results)} of {total}{estimate}")

    node.show(f"0 of {total}")
    workers = [asyncio.create_task(take_turns()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return [results[at] for at in sorted(results)]


class MapReduce:
    def __init__(self, reader: ModelReader, question: str, chars: int, at_once: int) -> None:
        self._reader, self._question = reader, question
        self._chars, self._at_once = chars, at_once
        # The notes so far, which are shown if the run is stopped.
        self.notes: list[Finding] = []

    async def run(self, parts: Iterable[list[Passage]], total: int, parent: Node) -> Finding | None:
        with Node(parent, "batch", "reading everything") as node:
            read = await map_with_progress(
                parts, total, lambda part: self._note(part, node), node, self._at_once
            )
        notes = [note for note in read if note]
        while len(notes) > 1:
            groups = list(self._groups(notes))
            with Node(parent, "batch", "merging the notes") as node:
                notes = await map_with_progress(
                    groups, len(groups), lambda group: self._merge(group, node), node, self._at_once
                )
        return notes[0] if notes else None

    async def _note(self, part: list[Passage], node: Node) -> Finding | None:
        evidence = Evidence(quote for passage in part for quote in quotes_of(passage))
        said = self._supported(
            await self._reader.note(_shown(part), self._question, node), evidence
        )
        if not (sources := evidence.sources_of(new_terms(said, self._question), _SOURCES_A_NOTE)):
            return None
        self.notes.append(Finding(one_line(said, self._chars // 3), sources))
        return self.notes[-1]

    async def _merge(self, notes: list[Finding], node: Node) -> Finding:
        if len(notes) == 1:
            return notes[0]
        text = "\n".join(dict.fromkeys(note.text for note in notes))
        merged = await self._reader.note(text, self._question, node)
        said = self._supported(merged, Evidence([Quote("", 1, text)])) or text
        cited = Evidence(source for note in notes for source in note.sources)
        sources = cited.sources_of(new_terms(said, self._question), _MAX_SOURCES)
        return Finding(one_line(said, self._chars // 3), sources)

    def _supported(self, said: str, evidence: Evidence) -> str:
        """The sentences that the evidence supports. One invented number needn't cost a note."""
        sentences = dict.fromkeys(re.split(r"(?<=[.!?])\s+", said))
        return " ".join(
            sentence
            for sentence in sentences
            if evidence.supports(new_terms(sentence, self._question), _GROUNDED)
        )

    def _groups(self, notes: list[Finding]) -> Iterator[list[Finding]]:
        """A note takes at most a third of a part, so each round leaves fewer."""
        group: list[Finding] = []
        for note in notes:
            if sum(len(other.text) + 1 for other in (*group, note)) > self._chars:
                yield group
                group = []
            group.append(note)
        yield group
