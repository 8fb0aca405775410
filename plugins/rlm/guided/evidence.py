"""Finding the few passages that may answer a question.

A small model reads one sentence well, but picks at random among look-alikes. So the choosing is
done here, by the words that a passage shares with the question.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..context.index import Window
from ..context.terms import stems
from . import english
from .hops import followed
from .leads import Lead
from .passages import Passage, stemmed
from .question import Question, is_unique
from .texts import Texts
from .words import Word, neighbours, phrase_of, words_of

_WINDOWS, _STARTS, _MOST_TOGETHER, _MOST_READINGS = 50, 12, 5, 3
# How many passages above a passage may name what it is about, as a heading does.
_REACH = 8
_PRELUDE, _SEQUEL = 2, 12
_TITLE_BYTES = 200
# What a word counts for if it is only nearby.
_NEARBY = 0.6
# Factors for a passage that says it no longer holds, and for one that defines what is asked about.
_OUTDATED, _DEFINING = 0.7, 1.3
# Scores as shares of the best one.
_TIED, _CLOSE, _WORTH_READING = 0.93, 0.8, 0.5
# Where a question names nothing, the share of it that a passage must have.
_LEAST_SHARE = 0.3
_KEYWORDS = ("def", "class", "function", "fn", "func", "struct", "interface", "const", "type")
_DEFINITION = re.compile(
    rf"(?:\w+ )*?(?:(?:{'|'.join(_KEYWORDS)}|define) (\w+)|(\w+)(?:: \S+)? = (?=[^a-zA-Z_]))"
)


class Evidence(NamedTuple):
    question: Question
    # What to give each leaf, best first. Leads that words can't tell apart share one.
    readings: list[list[Lead]]
    # Nothing was found, but the input may say it in other words.
    is_open: bool = False


def gather(asked: str, texts: Texts) -> Evidence:
    question = Question(asked, texts)
    starts = _best_first(list(_Search(question, texts).starts()))[:_STARTS]
    if _are_about_others(starts, question):
        return Evidence(question, [])
    leads = starts
    if not (english.YES_OR_NO.search(asked) or english.EXPLANATION.search(asked)):
        leads = _best_first([followed(lead, question, texts) for lead in starts])
    groups: list[list[Lead]] = []
    for lead in leads:
        if lead.score < _WORTH_READING * leads[0].score:
            break
        last = groups[-1] if groups else []
        if last and len(last) < _MOST_TOGETHER and lead.score >= _TIED * last[0].score:
            last.append(lead)
        elif last and leads[0].covered.issuperset(question.words):
            break  # Beside a lead that has the whole question, the rest are look-alikes.
        else:
            groups.append([lead])
    return Evidence(question, groups[:_MOST_READINGS], not (groups or question.is_named))


def _are_about_others(leads: list[Lead], question: Question) -> bool:
    """Where the input tells a blue pump from a green one, neither is the red pump."""
    best = [lead for lead in leads if lead.score >= _CLOSE * leads[0].score]
    best = [lead for lead in best if len(lead.covered) > 1]
    for pair in () if question.is_named else question.qualified:
        others = {
            word.stems for lead in best for word in _in_place(pair, lead.passages[-1], question)
        }
        if len(others) > 1 and not any(lead.covered.issuperset(pair) for lead in best):
            return True
    return False


def _in_place(pair: tuple[Word, Word], passage: Passage, question: Question) -> Iterator[Word]:
    """The words that the passage has in place of one of the pair."""
    for a, b in neighbours(words_of(passage.text)):
        if b.stems == pair[1].stems and not question.has(a):
            yield a
        elif a.stems == pair[0].stems and not question.has(b):
            yield b


def _best_first(leads: list[Lead]) -> list[Lead]:
    return sorted(leads, key=lambda lead: -lead.score)


class _Search:
    def __init__(self, question: Question, texts: Texts) -> None:
        self._question, self._texts = question, texts
        self._explaining = bool(english.EXPLANATION.search(question.text))
        self._about_the_past = bool(english.OUTDATED.search(question.text))

    def starts(self) -> Iterator[Lead]:
        question, seen = self._question, set()
        numbers = (word for word in question.subject if word.is_number)
        is_firm = question.is_named or any(is_unique(word, self._texts) for word in numbers)
        least = 0 if is_firm else _LEAST_SHARE * question.weight(question.words)
        for window in self._windows():
            for lead in self._leads_in(window):
                texts = tuple(passage.text for passage in lead.passages)
                is_enough = lead.score > least and (is_firm or self._is_telling(lead.covered))
                if is_enough and texts not in seen:
                    seen.add(texts)
                    yield lead

    def _is_telling(self, words: frozenset[Word]) -> bool:
        """One word in common is chance, unless it is all but unique or all that was asked."""
        enough = min(2, len(self._question.words))
        return len(words) >= enough or all(map(self._texts.is_all_but_unique, words))

    def _windows(self) -> Iterator[Window]:
        question, best = self._question, self._texts.best
        if not (anything := question.expression(question.words)):
            return
        subject = [word for word in question.words if word in question.subject]
        if subject:
            # A name may be used a thousand times, and is defined once.
            name = phrase_of(min(subject, key=self._texts.count))
            yield from best(" OR ".join(f'"{word} {name[1:]}' for word in _KEYWORDS), _STARTS)
            yield from best(" AND ".join([*map(phrase_of, subject), f"({anything})"]), _WINDOWS)
        yield from best(anything, _WINDOWS)

    def _leads_in(self, window: Window) -> Iterator[Lead]:
        question, passages = self._question, self._texts.passages(window)
        own = [question.words_in(passage) for passage in passages]
        of_file = self._words_of_file(window.path)
        for at, passage in enumerate(passages):
            if not own[at]:
                continue
            chain: tuple[Passage, ...] = (passage,)
            nearby = of_file
            near = range(at - 1, max(-1, at - 1 - _REACH), -1)
            above = [up for up in near if _introduces(passages[up], passage)]
            if missing := question.subject - own[at] - of_file:
                if (heading := next((up for up in above if missing <= own[up]), None)) is None:
                    continue
                chain, nearby = (passages[heading], passage), of_file | own[heading]
            score = question.score(passage, own[at]) + _NEARBY * question.weight(nearby - own[at])
            borrowed = any(word.is_name for word in question.subject - own[at] - of_file)
            yield Lead(
                chain,
                own[at] | nearby,
                score * self._standing(passage, window),
                tuple(passages[max(0, at - _PRELUDE) : at]),
                tuple(passages[at + 1 : at + 1 + _SEQUEL]),
                tuple(self._names_in(passage) if borrowed else self._stand_ins(passage)),
                all(word in own[at] for word in question.words if word.place),
            )

    def _words_of_file(self, path: str) -> frozenset[Word]:
        start = self._texts.entries[path].read(0, _TITLE_BYTES).decode(errors="ignore")
        title = start.partition("\n")[0]
        return self._question.words_in(stemmed([Passage(path, 1, f"{path} {title}")])[0])

    def _standing(self, passage: Passage, window: Window) -> float:
        if english.OUTDATED.search(passage.text) and not self._about_the_past:
            return _OUTDATED
        if self._explaining and f"# {passage.text}\n\n" in window.text:
            return _DEFINING
        if defined := _DEFINITION.match(passage.text):
            name = Word("", tuple(stems([defined[1] or defined[2]])[0]), 0, is_name=True)
            if name.stems and self._question.has(name):
                return _DEFINING
        return 1

    def _stand_ins(self, passage: Passage) -> list[Word]:
        """Rare words where the question has one that the input lacks: "the X service"."""
        question = self._question
        if question.is_named:
            return []
        pairs = [pair for pair in question.qualified if pair[0] in question.unknown]
        others = (word for pair in pairs for word in _in_place(pair, passage, question))
        return list(filter(self._texts.is_rare, others))

    def _names_in(self, passage: Passage) -> list[Word]:
        new = (word for word in words_of(passage.text) if not self._question.has(word))
        return list(filter(self._texts.is_name, new))


def _introduces(above: Passage, passage: Passage) -> bool:
    """A heading speaks for what follows; a sentence, only for the next ones of its paragraph."""
    if above.labelled or passage.labelled:
        return False
    if not above.text.endswith("."):
        return True
    return passage.text.endswith(".") and passage.line - above.line <= 2
