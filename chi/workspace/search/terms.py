"""Cuts texts and queries into search terms.

SQLite's tokenizer splits at punctuation and underscores, folds case in any script, and stems
English. This module first does what it can't: splitting camel case, and scripts without spaces.
"""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache

TOKENIZER = "porter unicode61 remove_diacritics 2 categories ''L* N* Co Mc Mn''"
# A phrase is a run of terms that must follow each other in a text.
Phrase = tuple[str, ...]

_MAX_PHRASES = 64
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Korean has spaces, but joins particles to nouns.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# The vowel signs of Indic scripts are part of a word, though `\w` doesn't match them.
_TERM = r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])+"
# Question words are rare in texts and code, so BM25 would wrongly weigh them highest.
_STOP_WORDS = """
    a an and are as at be by can did do does for from has have how i in is it its many me much my
    of on or our that the their there this to was we were what when where which who why with you
    auf das dem den der des ein eine einem einen einer es gab gibt im ist mit sich sind und
    viel viele von wann waren warum welche welchem welchen welcher welches wem wen wer werden
    wie wird wo wurde wurden zu aus er sie zum zur nenne nennen heißt hieß lautet lautete
    weshalb wessen wieso wodurch wofür woher wohin womit woran worauf woraus worum wovon wozu
    combien de du est la le les où pourquoi quand que quel quelle qui un une
    cómo cuál cuándo cuántas cuántos dónde el en las los por qué quién
"""
_UNSPACED_STOP_WORDS = "为什么|什么|多少|如何|怎么|怎样|何时|哪里|哪[个些种位一]?|[谁的了是吗呢]"
_HUMP = ord("|")
_CASES = bytes(
    ord("A") if 65 <= byte <= 90 else ord("a") if 97 <= byte <= 122 else 32 for byte in range(256)
)


def indexable(text: str) -> bytes:
    """The text as UTF-8, with a space wherever a term ends."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = re.sub(f"[{_UNSPACED}]+", lambda run: f" {' '.join(run[0])} ", text)
    data = text.encode(errors="replace")
    # Finding camel-case boundaries in a map of letter cases is several times faster than a regex.
    humps = data.translate(_CASES).replace(b"aA", b"a|").replace(b"AAa", b"A|a")
    pieces, start = [], 0
    while (end := humps.find(_HUMP, start + 1)) > 0:
        pieces.append(data[start:end])
        start = end
    return b" ".join([*pieces, data[start:]])


def terms(text: str) -> list[str]:
    """The words of a text in lower case, with identifiers split: `maxRetries` gives two."""
    return re.findall(_TERM, indexable(text).decode().lower())


def stems(texts: Sequence[str]) -> list[list[str]]:
    """The terms of each text as an index stores them, so that `retries` equals `retry`."""
    found: list[list[str]] = [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = '{TOKENIZER}')")
        db.execute("CREATE VIRTUAL TABLE places USING fts5vocab(texts, instance)")
        rows = enumerate(map(indexable, texts))
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)
        for row, stem in db.execute("SELECT doc, term FROM places ORDER BY doc, offset"):
            found[row].append(stem)
    return found


@lru_cache(1024)
def root(term: str) -> str:
    """Return the prefix that all forms of a term share, such as `retr` for `retries`."""
    if not term.isascii():
        return term
    stem = "".join(stems([term])[0]).removesuffix("i")
    while not term.startswith(stem):
        stem = stem[:-1]
    return stem or term


def phrases(query: str, whole_identifiers: bool = True) -> list[Phrase]:
    """Each term of the query, and each run of terms that it writes as one word."""
    found: dict[Phrase, None] = {}
    query = query[:10_000]
    for word in re.sub(_UNSPACED_STOP_WORDS, " ", query).split() or query.split():
        parts = terms(word)
        # One character of an unspaced script says little, so they count in pairs.
        unspaced = [bool(re.match(f"[{_UNSPACED}]", term)) for term in parts]
        for at, term in enumerate(parts):
            if unspaced[at : at + 2] == [True, True]:
                found[term, parts[at + 1]] = None
            elif not (unspaced[at] and at and unspaced[at - 1]):
                found[term,] = None
        if whole_identifiers and 1 < len(parts) <= 8:
            found[tuple(parts)] = None
            # `HTTPServer` may also be spelled `httpserver`.
            if not any(unspaced):
                found["".join(parts),] = None
    stop_words = _STOP_WORDS.split()
    telling = [phrase for phrase in found if " ".join(phrase) not in stop_words]
    return (telling or list(found))[:_MAX_PHRASES]


def match_expression(wanted: Sequence[Phrase], operator: str = "OR") -> str:
    """Build an FTS5 query. Terms are quoted letters and digits, so none acts as an operator."""
    return f" {operator} ".join(f'"{" ".join(phrase)}"' for phrase in wanted)


def best_line(text: str, query: str) -> tuple[int, int]:
    """The line of `text` that holds the most of the query, and the column of its longest match.

    Both count from 0.
    """
    patterns = [
        re.compile(r"[\W_]*".join(re.escape(root(term)) for term in phrase), re.IGNORECASE)
        for phrase in phrases(query)
    ]
    matches = [
        [found for pattern in patterns if (found := pattern.search(line))]
        for line in text.split("\n")
    ]
    line = max(range(len(matches)), key=lambda at: sum(len(found[0]) for found in matches[at]))
    longest = max(matches[line], key=lambda found: len(found[0]), default=None)
    return line, longest.start() if longest else 0
