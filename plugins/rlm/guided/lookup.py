"""Looking up a fact: search, let the model read the best passages, follow a lead, and cite."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from chi.plugin.search import Passage, QueryWeights, is_prose

from ..context.packs import PackedFile
from ..threads import Check
from . import excerpts
from .excerpts import RankedQuote
from .job import NO_ANSWER, Job
from .quotes import Evidence, Finding, Quote, new_terms

_PASSAGES, _CLOSEST_SHOWN, _MAX_SOURCES = 12, 3, 4
# A weak model answers from any text, so it is shown none that has less of the question than this.
_MIN_MATCH = 0.43
_SURE_MATCH = 0.75
# A weak model reads a few sentences better than whole passages.
_WEAK_PASSAGES, _WEAK_PROSE_CHARS, _WEAK_CODE_CHARS = 5, 450, 1000
_WEAK_REPLY_TOKENS, _REPLY_TOKENS = 60, 600
_MAX_CHARS = 16_000
# The share of the words that a reply adds to its question which its sources must have.
_GROUNDED = 0.4
_CONSTANT = re.compile(r"\b_?[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


class SearchPreview(NamedTuple):
    # Whether the best sentence or line matches well enough to suggest a look-up, and to settle it.
    is_specific: bool
    is_sure: bool
    # The tables whose words match at least as well.
    tables: list[str]


class Lookup:
    def __init__(self, job: Job, entries: Mapping[str, PackedFile]) -> None:
        self._job, self._question, self._entries = job, job.question, entries
        self._is_weak, self._room = job.model.lean, min(job.model.prompt_chars // 2, _MAX_CHARS)
        self._closest: list[Quote] = []

    async def answer(self) -> Finding | None:
        finding = await self._attempt(self._question)
        if finding or self._is_weak:
            return finding
        # The text may say it in other words, or in another language.
        words = await self._job.reader.text("search-words", self._question)
        return await self._attempt(words) if words else None

    async def preview(self, tables: Sequence[str]) -> SearchPreview:
        weights, candidates = await self._candidates(self._question)
        outside_tables = [one for one in candidates if not one.quote.text.startswith("|")]
        best = max(outside_tables, key=lambda one: one.match, default=None)
        match = best.match if best else 0
        # One or two words may meet by chance, and code has `lines` and `files` everywhere.
        is_specific = match >= _MIN_MATCH and len(weights.missing_from("")) > 2
        is_sure = is_specific and match >= _SURE_MATCH and bool(best and is_prose(best.quote.path))
        shares = weights.shares(list(map(self._job.catalog.summary, tables)))
        fitting = compress(tables, (share >= max(match, _MIN_MATCH / 2) for share in shares))
        return SearchPreview(is_specific, is_sure, list(fitting))

    @property
    def no_answer(self) -> Finding:
        if not self._closest:
            return Finding(f"{NO_ANSWER} No passage has a word of the question.")
        return Finding(f"{NO_ANSWER} These passages come closest:", self._closest)

    async def _attempt(self, query: str) -> Finding | None:
        weights, candidates = await self._candidates(query)
        best_of_each = {one.passage: one.quote for one in reversed(candidates)}
        passages = list(dict.fromkeys(one.passage for one in candidates))
        self._closest = self._closest or [best_of_each[p] for p in passages[:_CLOSEST_SHOWN]]
        if not candidates or (self._is_weak and max(c.match for c in candidates) < _MIN_MATCH):
            return None
        question, shown = self._question, self._excerpt(candidates)
        if not (reply := await self._read(shown)):
            return None
        is_code = not is_prose(shown[0].quote.path)
        exact = excerpts.exact_sources(reply, question, shown) if is_code else []
        terms, held = new_terms(reply, question), Evidence(one.quote for one in shown).terms
        source = max(exact[:1] or shown, key=lambda one: (len(terms & held[one.quote]), one.rank))
        lead = await self._definition(source) or await self._second_hop(source, terms, weights)
        if not self._is_weak:
            return await self._in_own_words(reply, shown, source, lead)
        if exact:
            further = [_cited(lead.quote)] if lead else []
            cited = [one.quote for one in exact]
            return Finding("\n".join([_whole_sentences(reply), *further]), cited)
        if not is_code and excerpts.is_near_miss(question, reply, source, shown):
            return None
        # A weak model finds the place far more often than it words the answer rightly. Where the
        # search puts another place first, either may be the answer.
        places = [source, lead, max(shown, key=lambda one: one.rank)]
        return Finding("\n".join(dict.fromkeys(_cited(one.quote) for one in places if one)))

    async def _in_own_words(
        self, reply: str, shown: list[RankedQuote], source: RankedQuote, lead: RankedQuote | None
    ) -> Finding | None:
        if lead and lead.quote not in (one.quote for one in shown):
            shown = [*shown, lead]
            reply = await self._read(shown) or reply
        terms, evidence = new_terms(reply, self._question), Evidence(one.quote for one in shown)
        if not evidence.supports(terms, _GROUNDED if len(terms) > 2 else 0):
            return None
        return Finding(reply, evidence.sources_of(terms, _MAX_SOURCES) or [source.quote])

    async def _candidates(self, query: str) -> tuple[QueryWeights, list[RankedQuote]]:
        def search(check: Check) -> tuple[QueryWeights, list[RankedQuote]]:
            index = self._job.reader.branch.tree.library.index
            weights = index.weigh(self._entries, query, check)
            passages = index.search(self._entries, query, _PASSAGES, check)
            return weights, excerpts.ranked_candidates(passages, weights, query)

        return await self._job.in_thread("searching", search)

    def _excerpt(self, candidates: list[RankedQuote]) -> list[RankedQuote]:
        if not self._is_weak:
            return excerpts.excerpt(candidates, self._room, _PASSAGES)
        chars = _WEAK_PROSE_CHARS if is_prose(candidates[0].quote.path) else _WEAK_CODE_CHARS
        return excerpts.excerpt(candidates, chars, _WEAK_PASSAGES)

    async def _read(self, shown: Sequence[RankedQuote]) -> str:
        texts: dict[Passage, list[str]] = {}
        for one in shown:
            texts.setdefault(one.passage, []).append(one.quote.text)
        parts = []
        for passage, lines in texts.items():
            if is_prose(passage.path) and self._is_weak:
                parts.append(" ".join(lines))
            else:
                parts.append("\n".join([f"# {passage.path} {passage.name}".strip(), *lines]))
        tokens = _WEAK_REPLY_TOKENS if self._is_weak else _REPLY_TOKENS
        text = "\n\n".join(parts)[: self._room * 3 // 2]
        return await self._job.reader.answer(text, self._question, tokens)

    async def _definition(self, source: RankedQuote) -> RankedQuote | None:
        """Where a constant that the line uses gets its value."""
        for name in _CONSTANT.findall(source.quote.text)[:2]:
            defines = re.compile(rf"(?m)^\s*(?:[#\w]+ )*{name}\b\s*[:=\d]").search
            for one in () if defines(source.quote.text) else (await self._candidates(name))[1]:
                if name in one.passage.defines and defines(one.quote.text):
                    return one
        return None

    async def _second_hop(
        self, source: RankedQuote, terms: set[str], weights: QueryWeights
    ) -> RankedQuote | None:
        """A sentence with both the name that was found and a word of the question that it lacks."""
        open_words = weights.missing_from(source.quote.text)
        words = re.findall(r"\w+", source.quote.text)[1:]
        names = " ".join(w for w in words if not w.islower() and new_terms(w, "") <= terms)
        if not (names and open_words and is_prose(source.quote.path)):
            return None
        for one in (await self._candidates(f"{names} {' '.join(open_words)}"))[1]:
            has_names = not new_terms(names, one.quote.text)
            if has_names and set(open_words) - set(weights.missing_from(one.quote.text)):
                return one
        return None


def _cited(quote: Quote) -> str:
    return f"{quote.shown} ({quote.place})"


def _whole_sentences(reply: str) -> str:
    """A short reply as one paragraph, less its last sentence if the length limit cut that."""
    said = " ".join(re.sub(r"```\w*", "", reply).split())
    whole, full_stop, rest = said.rpartition(". ")
    return f"{whole}." if full_stop and not rest.endswith(".") else said
