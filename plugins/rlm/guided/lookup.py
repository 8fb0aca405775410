"""One fact: leaves read the best leads in turn, until a lead bears out a reply."""

from __future__ import annotations

from collections.abc import Sequence

from ..nodes import Node
from . import english
from .leads import Lead
from .passages import Finding, Passage, verbatim
from .reader import Ask, Reader, fits, news, support

_PLACES_CITED = 3


class Lookup:
    def __init__(self, reader: Reader, question: str, node: Node, room: int) -> None:
        """`room` is how many characters a leaf may be shown."""
        self._reader, self._question, self._node, self._room = reader, question, node, room

    async def run(self, readings: list[list[Lead]]) -> Finding | None:
        asked, reader = self._question, self._reader
        if readings and english.LOCATION.search(asked):
            found = [lead.passages[0] for lead in readings[0][:_PLACES_CITED]]
            return Finding(verbatim(found[0].place), found)
        self._node.show("waiting")
        for leads in readings:
            if english.YES_OR_NO.search(asked):
                finding = await self._verdict(leads[0])
            else:
                finding = await self._explained(leads[0]) or await self._read(
                    reader.extract, {lead: lead.brief for lead in leads}
                )
            if finding:
                return finding
        if readings and english.CAUSE.search(asked):
            return await self._read(reader.extract, {one: one.with_causes for one in readings[0]})
        return None

    async def _explained(self, lead: Lead) -> Finding | None:
        if not english.EXPLANATION.search(self._question):
            return None
        return await self._read(self._reader.explain, {lead: lead.at_length})

    async def _verdict(self, lead: Lead) -> Finding | None:
        verdict = await self._reader.judge(self._text_of(lead.brief), self._question, self._node)
        return Finding(verdict.capitalize(), lead.brief) if verdict else None

    async def _read(self, ask: Ask, excerpts: dict[Lead, tuple[Passage, ...]]) -> Finding | None:
        text = self._text_of([passage for excerpt in excerpts.values() for passage in excerpt])
        said = await ask(text, self._question, self._node)
        words = news(said, self._question)
        for lead, excerpt in excerpts.items():
            sources = support(words, excerpt)
            if sources and fits(said, self._question) and all(r.text in said for r in lead.rivals):
                return Finding(said, lead.way_to(sources))
        # A leaf that only repeats the question has seen an answer, and failed to pick it out.
        if said and not words and (best := next(iter(excerpts))).is_whole:
            found = best.passages[-1]
            if news(found.text, self._question) and not english.CAUSE.search(self._question):
                return Finding(verbatim(found.text), best.passages)
        return None

    def _text_of(self, passages: Sequence[Passage]) -> str:
        return "\n".join(dict.fromkeys(passage.reading for passage in passages))[: self._room]
