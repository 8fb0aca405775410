"""A question as search terms: how rare each one is, and which of them name its subject."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from . import english
from .passages import Passage
from .texts import Texts
from .words import Word, neighbours, phrase_of, words_of

_MOST_WORDS = 48
# What two words gain by being side by side, as a share of the lighter one.
_PAIRED = 0.5


def matter_of(asked: str) -> str:
    # Where every word has a capital, a capital marks no name.
    if len(words := asked.split()) > 3 and not any(word[0].islower() for word in words):
        asked = asked.lower() if asked.isupper() or asked.istitle() else asked
    return " ".join(english.ASIDE.sub(" ", " ".join(asked.split())).split()) or asked


def _is_in(word: Word, passage: Passage) -> bool:
    """To the index, 9.5 is in 0.9.5."""
    if not passage.has(word.stems):
        return False
    number = rf"(?<!\d\.){re.escape(word.text)}(?!\.\d)"
    return not word.is_number or bool(re.search(number, passage.reading))


def follows(pattern: str, words: str, text: str) -> bool:
    return bool(re.search(rf"(?i)\b(?:{pattern}) [`'\"]?{re.escape(words)}", text))


def files_named(asked: str, paths: Collection[str]) -> tuple[str, list[str]]:
    """The question less the files or folders that it names, and their paths; or all as it was."""
    words = words_of(asked, quotations=True)
    nouns = {a: b for a, b in neighbours(words) if b.text in english.FILE_NOUNS}
    rest, named = asked, []
    may_be_sought = any(
        kind.search(asked) for kind in (english.COUNT, english.LIST, english.LOCATION)
    )
    for word in words:
        is_path = word in nouns or re.search(r"[^\W\d][./]\w", word.text)
        if is_path and (not may_be_sought or follows(english.WITHIN, word.text, asked)):
            name = re.escape(word.text.strip("/")).replace(r"\.", "[./]")
            ending = r"(?:\.\w+)?$|/" if word in nouns or "." in word.text else "$|/"
            pattern = re.compile(rf"(?:^|/){name}(?:{ending})")
            if found := list(filter(pattern.search, paths)):
                noun = rf"(?: {nouns[word].text})?" if word in nouns else ""
                rest = re.sub(rf"[`'\"]?{re.escape(word.text)}[`'\"]?{noun}", "it", rest, count=1)
                named += found
    return rest, list(dict.fromkeys(named))


def is_unique(number: Word, texts: Texts) -> bool:
    """As an invoice's number is, and a year or a version isn't."""
    return len(number.text) > 4 and texts.is_rare(number)


class Question:
    def __init__(self, text: str, texts: Texts) -> None:
        self.text = text
        sentences = re.split(r"(?<=\w{4}[.?!]) (?=[A-Z])", text)
        # A sentence's first word is no name for having a capital.
        plain = " ".join(s[0].lower() + s[1:] if s.split()[0].istitle() else s for s in sentences)
        words = words_of(plain, quotations=True)[:_MOST_WORDS]
        self.words = [w for w in words if w.place or w.text not in english.REQUESTS]
        if english.HOW_IT_WORKS.search(text):
            self.words.pop()
        self.weights = {word: texts.weight(word) for word in self.words}
        self.unknown = [word for word in self.words if not texts.count(word)]
        # Pairs that the input also writes side by side.
        self.pairs = [pair for pair in neighbours(self.words) if texts.count(*pair)]
        self._stems = {stem for word in self.words for stem in word.stems}
        # Evidence that lacks one of these is about something else.
        self.subject = self._subject(texts)

    @property
    def is_named(self) -> bool:
        return any(word.is_name and not word.is_number for word in self.subject)

    @property
    def qualified(self) -> list[tuple[Word, Word]]:
        """Pairs such as "the red pump" that the input never writes."""
        pairs = (pair for pair in neighbours(self.words) if pair not in self.pairs)
        return [
            (a, b) for a, b in pairs if follows(english.DETERMINER, f"{a.text} {b.text}", self.text)
        ]

    def has(self, word: Word) -> bool:
        return self._stems.issuperset(word.stems)

    def words_in(self, passage: Passage) -> frozenset[Word]:
        return frozenset(word for word in self.words if _is_in(word, passage))

    def weight(self, words: Iterable[Word]) -> float:
        return sum(self.weights[word] for word in words)

    def score(self, passage: Passage, words: frozenset[Word]) -> float:
        """What it is worth that the passage has these words."""
        pairs = [(a, b) for a, b in self.pairs if words & {a, b} and passage.has(a.stems + b.stems)]
        bonus = sum(min(self.weights[a], self.weights[b]) for a, b in pairs)
        return self.weight(words) + _PAIRED * bonus

    def expression(self, words: Collection[Word]) -> str:
        """Windows with any of the words; best, those that have them close together."""
        known = [word for word in self.words if word in words and word not in self.unknown]
        options = [phrase_of(word) for word in known]
        close = [f"NEAR({' '.join(options)}, 25)"] * (len(known) > 1)
        pairs = [phrase_of(a, b) for a, b in self.pairs if a in known and b in known]
        return " OR ".join([*options, *pairs, *close])

    def _subject(self, texts: Texts) -> frozenset[Word]:
        names = {word for word in self.words if word.is_name}
        joined = {word for pair in self.pairs if names.issuperset(pair) for word in pair}
        # Beside a real name, the input may well have other words for "CEO" or "Python".
        loose = {word for word in names - joined if _is_generic(word, texts)}
        loose |= {word for word in names if word.text in english.TITLES}
        names = names - loose or loose.intersection(self.unknown)
        if all(word.is_number for word in names):
            names |= self._in_lower_case(texts) or loose
        # In "the Oster mill", the noun is part of the name.
        nouns = {noun for name, noun in self.pairs if name in names and name.text.isalpha()}
        # A number that is found all over names something only with its noun.
        numbered = (pair for pair in neighbours(self.words) if pair[1].is_number)
        nouns |= {noun for noun, number in numbered if not is_unique(number, texts)}
        return frozenset(names | nouns)

    def _in_lower_case(self, texts: Texts) -> set[Word]:
        """Such a name shows as a rare word that the input has near the question's others."""
        pairs = neighbours(self.words)
        # "blue-fox" is a name where it stands alone, unlike "six-digit" in "six-digit code".
        if compounds := {w for w in self.unknown if "-" in w.text} - {a for a, _ in pairs}:
            return compounds
        known = [word for word in self.words if word not in self.unknown]
        rare = [word for pair in pairs for word in pair if texts.is_rare(word) and not word.is_name]
        rare = [a for a in rare if any(texts.meet(a, b) for b in known if b != a)]
        return set(sorted(rare, key=texts.count)[:1])


def _is_generic(name: Word, texts: Texts) -> bool:
    is_plain = name.text.isalpha() and name.text.istitle()
    is_acronym = bool(re.fullmatch("[A-Z]{2,4}", name.text))
    return is_acronym or (is_plain and not texts.is_distinctive(name))
