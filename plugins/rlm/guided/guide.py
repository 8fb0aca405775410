"""One question in guided mode: looked up, counted, or read for in the whole input."""

from __future__ import annotations

from collections.abc import Mapping

from chi.plugin.helpers import estimate_tokens, plural

from ..branch import Branch
from ..context.index import View
from ..context.packs import Entry
from ..nodes import Node, tokens_text
from ..threads import in_thread
from . import english
from .counting import aggregated, commonest, counted, states_a_number
from .evidence import Evidence, gather
from .leads import Lead
from .lookup import Lookup
from .map_reduce import MapReduce, each, parts_of
from .passages import Finding, Passage
from .question import Question, files_named, matter_of
from .reader import Ask, Reader
from .tally import LINES_KEPT, Tally, tally
from .texts import Texts

NOTHING = "Nothing was found in the sources that answers this."
_NOTES_SHOWN = 10
# A small model loses its way in more than this, whatever its window.
_LEAN_CHARS = 6000
# Room in a leaf's prompt for its instructions and examples, and the least that is left for text.
_FRAME_CHARS, _LEAST_CHARS = 2000, 400


class Guide:
    def __init__(self, branch: Branch, question: str) -> None:
        self._branch, self._engine, self._node = branch, branch.tree.engine, branch.node()
        self._whole = branch.repl.loaded.entries
        self._task, self._asked = question.strip(), matter_of(question)
        self._sought, paths = files_named(self._asked, self._whole)
        self._entries: Mapping[str, Entry] = {p: self._whole[p] for p in paths} or self._whole
        self._reader = Reader(lambda prompt, node, form: branch.leaf(prompt, None, node, form))
        self._at_once = self._engine.settings.max_concurrent_subcalls
        self._room = _LEAST_CHARS
        self._map_reduce: MapReduce | None = None

    @property
    def draft(self) -> str:
        """What there is to show if the run is stopped."""
        notes = self._map_reduce.notes if self._map_reduce else []
        return "\n\n".join(note.written for note in notes[:_NOTES_SHOWN])

    async def answer(self) -> str:
        model = await self._engine.models.choose("llm")
        room = model.prompt_chars - len(self._task) - _FRAME_CHARS
        self._room = max(_LEAST_CHARS, min(room, _LEAN_CHARS) if model.lean else room)
        finding = await self._find()
        return finding.written if finding else NOTHING

    async def _find(self) -> Finding | None:
        asked = self._asked
        if english.WHOLE.search(asked) and not english.COMMONEST.search(asked):
            return await self._read_everything()
        self._node.show("searching")
        question, readings, is_open = await self._search()
        if english.COMMONEST.search(asked):
            return commonest(await self._tally(question)) or await self._read_everything()
        if english.COUNT.search(asked) or english.LIST.search(asked):
            return await self._count(question, readings)
        if english.AGGREGATE.search(asked):
            found = await self._tally(question)
            if found.lines > 1 and (finding := aggregated(found, asked)):
                return finding
        if not is_open:
            return await self._look_up(readings)
        # Reading it all is cheap only if it is short.
        is_short = sum(entry.size for entry in self._entries.values()) <= self._room
        if not question.words:
            return await self._read_everything()
        return await self._read_everything(self._reader.extract) if is_short else None

    async def _search(self) -> Evidence:
        def work(view: View) -> Evidence:
            return gather(self._sought, Texts(view, self._entries))

        index = self._branch.tree.library.index
        return await in_thread(lambda check: index.consult(self._entries, work, check))

    async def _look_up(self, readings: list[list[Lead]]) -> Finding | None:
        return await Lookup(self._reader, self._asked, self._node, self._room).run(readings)

    async def _tally(self, question: Question) -> Tally:
        return await in_thread(lambda check: tally(question, self._entries, check))

    async def _count(self, question: Question, readings: list[list[Lead]]) -> Finding | None:
        asked, found = self._sought, await self._tally(question)
        compares = english.COMPARISON.search(asked)
        if english.PER_PLACE.search(asked) and not (found.unsettled and compares):
            return counted(found, asked)
        # "How many beds…" may be answered in so many words.
        doubtful = found.lines < 2 or found.unsettled or states_a_number(found, asked)
        may_be_stated = doubtful and english.COUNT.search(asked) and not compares
        if may_be_stated and (stated := await self._look_up(readings)):
            return stated
        if not found.unsettled or found.lines > LINES_KEPT:
            return counted(found, asked) if found.lines else None
        kept = await self._judged(found)
        return counted(kept, asked, judged=found.lines) if kept.lines else None

    async def _judged(self, found: Tally) -> Tally:
        """The lines that a leaf says should count."""
        lines, kept = found.first_lines, Tally(found.conditions, [])
        chars = sum(len(line.reading) + len(self._asked) for line in lines)
        self._announce(estimate_tokens(chars), len(lines))
        with Node(self._node, "batch", "judging each line") as node:

            async def judge(line: Passage) -> bool:
                return await self._reader.counts(line.reading[: self._room], self._asked, node)

            verdicts = await each(lines, len(lines), judge, node, self._at_once)
        for line, counts in zip(lines, verdicts, strict=True):
            if counts:
                kept.add(line)
        return kept

    def _announce(self, tokens: int, parts: int) -> None:
        if parts > 1:
            cost = f"about {tokens_text(tokens)} in {plural(parts, 'part')}"
            self._engine.ctx.notify(f"no search can settle this, so the model reads {cost}")

    async def _read_everything(self, ask: Ask | None = None) -> Finding | None:
        entries, room = self._entries, self._room
        total = await in_thread(lambda _: sum(1 for _ in parts_of(entries, room)))
        self._announce(sum(entry.tokens for entry in entries.values()), total)
        self._map_reduce = MapReduce(ask or self._reader.note, self._task, room, self._at_once)
        return await self._map_reduce.run(parts_of(entries, room), total, self._node)
