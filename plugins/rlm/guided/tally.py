"""Counts and lists, from every line of the input rather than from a model's impression of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from ..context.index import read_through
from ..context.packs import Entry
from ..context.terms import root, stems, terms
from ..threads import Check
from . import english
from .amounts import Column, Comparison
from .passages import Passage
from .question import Question
from .tables import Tables
from .words import Word

LINES_KEPT = 2000
_KINDS_KEPT = 50_000


@dataclass
class Tally:
    # What every line has, or lacks: “late”, not “paid”.
    conditions: list[str]
    # The parts of the question that only reading can apply.
    unsettled: list[str]
    lines: int = 0
    occurrences: int = 0
    first_lines: list[Passage] = field(default_factory=list)
    first_of_file: dict[str, Passage] = field(default_factory=dict)
    # Lines that differ only in their numbers are of one kind.
    kinds: Counter[str] = field(default_factory=Counter)
    first_of_kind: dict[str, Passage] = field(default_factory=dict)
    column: Column | None = None

    def add(self, line: Passage, occurrences: int = 1) -> None:
        self.lines += 1
        if self.column:
            self.column.add(line)
        self.occurrences += occurrences
        self.first_of_file.setdefault(line.path, line)
        if len(self.first_lines) < LINES_KEPT:
            self.first_lines.append(line)
        kind = re.sub(r"\w*\d\w*", "0", line.text[:300])
        if kind in self.kinds or len(self.kinds) < _KINDS_KEPT:
            self.kinds[kind] += 1
            self.first_of_kind.setdefault(kind, line)


class _Term:
    """A name as it is spelled, with letter case if it is all capitals; a word in any form."""

    def __init__(self, word: Word, question: str) -> None:
        self.word = word
        self._is_literal = word.is_name or len(word.stems) > 1
        self.start = word.text.lower() if self._is_literal else root(terms(word.text)[0]).lower()
        start, edge = re.escape(self.start).replace("\\ ", r"\W{1,3}"), "[A-Za-z0-9_]"
        spelling = f"(?-i:{re.escape(word.text)})" if word.text.isupper() else start
        body = spelling if self._is_literal else rf"{start}[a-z]*"
        self.start = self.start.partition(" ")[0]
        self._pattern = re.compile(rf"(?<!{edge}){body}(?!{edge})", re.IGNORECASE)
        self._denial = re.compile(english.NEGATION + start, re.IGNORECASE)
        self.is_denied = bool(self._denial.search(question))

    def count(self, line: str) -> int:
        found = self._pattern.findall(line)
        if self._is_literal or not found:
            return len(found)
        return 0 if self._denial.search(line) else sum(_stem(f) == self.word.stems for f in found)


@lru_cache(4096)
def _stem(word: str) -> tuple[str, ...]:
    return tuple(stems([word])[0])


def tally(question: Question, entries: Mapping[str, Entry], check: Check) -> Tally:
    """The lines with the question's names, narrowed by each other word that some of them have."""
    compared = Comparison.of(question.text)
    every = _terms(question, compared)
    anchor = every[0].start if every and not every[0].is_denied else ""
    used, paths = _narrowed(every, _lines(anchor, entries, check))
    idle = [term.word for term in every if term not in used]
    counted = _counted_words(question)
    only_named = all(term.word in question.subject for term in used)
    if only_named and counted and set(counted) <= set(idle):
        # Lines that only name the Oster mill are not its windows.
        paths = paths if english.PER_PLACE.search(question.text) else []
    else:
        # In "how many TODO remarks", the lines are the remarks, and needn't say so.
        idle = [word for word in idle if word not in counted]

    def matching() -> Iterator[tuple[Passage, int]]:
        for line in _lines(anchor, {path: entries[path] for path in paths}, check):
            counts = [term.count(line.reading) for term in used]
            if all(bool(n) != term.is_denied for term, n in zip(used, counts, strict=True)):
                yield line, max(1, *counts) if len(counts) == 1 else 1

    in_order = sorted(used, key=lambda term: term.word.place)
    conditions = [f"{'not ' * term.is_denied}“{term.word.text}”" for term in in_order]
    found = Tally(conditions, [word.text for word in idle])
    if aggregate := english.AGGREGATE.search(question.text):
        found.column = Column(aggregate["column"])
    if compared and all(compared.holds(line) is None for line, _ in matching()):
        found.unsettled.append(compared.text)
        compared = None
    conditions += [f"a number {compared.text}"] if compared else []
    for line, occurrences in matching():
        if not compared or compared.holds(line):
            found.add(line, occurrences)
    return found


def _terms(question: Question, compared: Comparison | None) -> list[_Term]:
    """The most telling first."""
    operators = english.COMMONEST.findall(question.text) + ([compared.text] if compared else [])
    operators += [found[0].split()[0] for found in english.AGGREGATE.finditer(question.text)]
    skipped = {*terms(" ".join(operators))}
    words = [
        word
        for word in question.words
        if word.is_name or word.text not in english.ABOUT_THE_INPUT
        if not (skipped.issuperset(terms(word.text)) or re.fullmatch(english.DENIAL, word.text))
    ]
    words.sort(key=lambda w: (not w.is_name, w in question.unknown, -question.weights[w]))
    # A line about sensor 9 in sector 4 is not about sector 9.
    for noun, number in question.pairs:
        if number.is_number and noun in words and number in words:
            words[words.index(number)] = number._replace(text=f"{noun.text} {number.text}")
            words.remove(noun)
    return sorted((_Term(word, question.text) for word in words), key=lambda term: term.is_denied)


def _narrowed(every: list[_Term], lines: Iterable[Passage]) -> tuple[list[_Term], list[str]]:
    """The terms that can be applied, and the files that are worth a second look."""
    mixes: set[frozenset[_Term]] = set()
    paths: dict[str, None] = {}
    for line in lines:
        mixes.add(frozenset(term for term in every if term.count(line.reading)))
        paths[line.path] = None
    used = []
    for term in every:
        having = {mix for mix in mixes if term in mix}
        if having or term.word.is_name or term is every[0]:
            mixes = mixes - having if term.is_denied else having
            used.append(term)
    return used, list(paths)


def _counted_words(question: Question) -> list[Word]:
    found = english.COUNTED.search(question.text)
    rest = re.findall(r"[^\s?.,\"'`“”]+", found[1]) if found else []
    phrase = list(takewhile(lambda word: word.lower() not in english.FUNCTION_WORDS, rest))
    return [word for word in question.words if word.text in phrase[:3]]


def _lines(anchor: str, entries: Mapping[str, Entry], check: Check) -> Iterator[Passage]:
    """At least those that have `anchor`, in the row or in its header."""
    for path, entry in entries.items():
        tables = Tables(path, entry)
        for window in read_through({path: entry}, check):
            if anchor not in window.text.lower() and not tables.may_be_in(window.text):
                continue
            for number, row in enumerate(window.text.removesuffix("\n").split("\n"), window.line):
                labelled = tables.labelled(number, row)
                if anchor in (labelled or row).lower() and not tables.is_header(number, row):
                    yield Passage(path, number, row.strip(), labelled=labelled)
