"""Choosing the sentences and lines that a model reads, and finding the one that it used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from chi.plugin.search import Passage, QueryWeights, is_prose

from .quotes import Evidence, Quote, digits_joined, new_terms, quotes_of

# A line that gives a name its value, which is what most questions about code are after.
_GIVES_VALUE = re.compile(r"(?m)^\s*[\w.\"' ]+(?::[^=\n]+)? = ?\S|^\s*[\"'][\w-]+[\"']: \S")
_BONUS = 0.3
# A number, a file's name, a name with an underscore or a capital, or something in quotes.
_EXACT_TOKEN = re.compile(
    r"\b(?:\d+(?:\.\d+)*|\w+\.[a-z]{1,3}|\w*_\w+|\w+[A-Z]\w*|(?<=[a-z] )[A-Z]\w+|(?<=`)\w+(?=`))\b"
    r'|(?<= )"[^"\w]{1,9}"|(?<= ")[\w-]+(?=")'
)
_MAX_SOURCES = 3
_NEARLY_ALL = 0.75
# Code this short is shown whole, if the search put it first or second.
_SHORT_PASSAGE_CHARS = 350


class RankedQuote(NamedTuple):
    quote: Quote
    passage: Passage
    # How much of the question the quote and its passage hold, from 0 to 1.
    match: float
    # The same, but less in a passage that the search ranked lower.
    rank: float
    # Its place among the quotes of its passage.
    position: int
    # The line that names the function or class, without which its other lines say little.
    is_header: bool


def ranked_candidates(
    passages: Sequence[Passage], weights: QueryWeights, question: str
) -> list[RankedQuote]:
    """Every quote of the passages, best first."""
    found = []
    identifiers = _EXACT_TOKEN.findall(question)
    titled = [f"{passage.path} {passage.name} {passage.text}" for passage in passages]
    for passage, whole in zip(passages, weights.shares(titled), strict=True):
        quotes, is_code = quotes_of(passage), not is_prose(passage.path)
        header = _header(passage, quotes) if is_code else None
        passage_rank = passage.score / passages[0].score
        # BM25 favours wordy docstrings over the code that they are about.
        passage_rank = passage_rank**0.5 if is_code else passage_rank
        short_name = passage.name.removesuffix(".__init__").rpartition(".")[2]
        if is_code and short_name in identifiers:
            passage_rank += _BONUS
        # A line of code is read together with the name of what it is in.
        texts = [f"{passage.name} {quote.text}" if is_code else quote.text for quote in quotes]
        alone = weights.shares([quote.text for quote in quotes])
        for position, (quote, share) in enumerate(zip(quotes, weights.shares(texts), strict=True)):
            rank = (share + alone[position]) / 2 + whole * passage_rank
            if is_code and alone[position] and _GIVES_VALUE.search(quote.text):
                rank += _BONUS
            match = (share + whole) / 2
            found.append(RankedQuote(quote, passage, match, rank, position, quote == header))
    return sorted(found, key=lambda candidate: -candidate.rank)


def _header(passage: Passage, quotes: Sequence[Quote]) -> Quote | None:
    name = passage.name.rpartition(".")[2]
    names_it = re.compile(rf"(?m)^[^#@\n]*\b{re.escape(name)}\b").search
    return next((q for q in quotes if name in passage.defines and names_it(q.text)), None)


def excerpt(candidates: Sequence[RankedQuote], chars: int, max_passages: int) -> list[RankedQuote]:
    """The best quotes that fit in `chars`, grouped by passage and in the source's order."""
    taken: dict[Passage, int] = {}
    ordered = []
    for one in candidates:
        # Without this, one long docstring would take all the room.
        repeats = taken[one.passage] = taken.get(one.passage, -1) + 1
        penalty = 0 if is_prose(one.quote.path) else 0.1 * repeats
        ordered.append((one.rank - penalty, one))
    headers = {one.passage: one for one in candidates if one.is_header}
    best = sorted(taken, key=lambda passage: -passage.score)[:2]
    whole = [p for p in best if not is_prose(p.path) and len(p.text) <= _SHORT_PASSAGE_CHARS]
    chosen = dict.fromkeys(one for one in candidates if one.passage in whole)
    chars -= sum(len(passage.text) for passage in whole)
    for _, one in sorted(ordered, key=lambda pair: -pair[0]):
        if len({one.passage, *(other.passage for other in chosen)}) > max_passages:
            continue
        for new in (one, headers.get(one.passage, one)):
            if new not in chosen:
                chosen[new] = None
                chars -= len(new.quote.text.strip())
        if chars < 0 and len(chosen) > 1:
            break
    passages = list(dict.fromkeys(one.passage for one in chosen))
    return sorted(chosen, key=lambda one: (passages.index(one.passage), one.position))


def exact_sources(reply: str, question: str, shown: Sequence[RankedQuote]) -> list[RankedQuote]:
    """The lines that have the numbers, names and paths of a reply about code.

    Empty if the reply adds none to its question, or has one that it wasn't shown.
    """
    sources: dict[RankedQuote, None] = {}
    texts = {one: f"{one.quote.path} {digits_joined(one.quote.text)}" for one in shown}
    for token in dict.fromkeys(_EXACT_TOKEN.findall(digits_joined(reply))):
        whole = re.compile(rf"(?<![^\W_]){re.escape(token)}(?![^\W_])")
        if whole.search(question):
            continue
        if not (having := [one for one, text in texts.items() if whole.search(text)]):
            return []
        sources[max(having, key=lambda one: one.rank)] = None
    return list(sources)[:_MAX_SOURCES]


def is_near_miss(
    question: str, reply: str, source: RankedQuote, shown: Sequence[RankedQuote]
) -> bool:
    """Whether a sentence has the question's words, and yet signs of not being its answer."""
    around = f"{source.passage.path} {source.passage.name} {source.passage.text}"
    # Asked about the Weston mill, it has found the Oster mill.
    for name, noun in re.findall(r"(?<=\w )(?=([A-Z]\w+) (\w{4,}))", question):
        if new_terms(name, around) and re.search(rf"\w [A-Z]\w+ {noun}\b", source.quote.text):
            return True
    # The reply repeats the question, so it is in the same language, and what it adds is made up.
    added = new_terms(reply, question)
    is_echo = len(added) * 2 <= len(new_terms(reply, ""))
    telling = {term for term in added if len(term) > 3}
    is_invented = bool(telling) and not Evidence(one.quote for one in shown).sources_of(telling, 1)
    return is_echo and is_invented and source.match < _NEARLY_ALL
