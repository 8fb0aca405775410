"""How text and queries are cut into search terms.

SQLite's tokenizer splits at punctuation and underscores, folds case in any script, and stems
English. What it can't do is done first: parting camel case, and scripts written without spaces.
"""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache

TOKENIZER = "porter unicode61 remove_diacritics 2"
_MOST_TERMS = 64
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af"
)
_HUMP = ord("|")
_CASES = bytes(
    ord("A") if 65 <= byte <= 90 else ord("a") if 97 <= byte <= 122 else 32 for byte in range(256)
)


def indexed(data: bytes) -> bytes:
    """UTF-8 text with a space wherever a term ends."""
    if not data.isascii():
        text = unicodedata.normalize("NFKC", data.decode(errors="replace"))
        data = re.sub(f"[{_UNSPACED}]+", lambda run: f" {' '.join(run[0])} ", text).encode()
    # Marking the humps in a map of the cases is several times faster than a regex.
    humps = data.translate(_CASES).replace(b"aA", b"a|").replace(b"AAa", b"A|a")
    pieces, start = [], 0
    while (end := humps.find(_HUMP, start + 1)) > 0:
        pieces.append(data[start:end])
        start = end
    return b" ".join([*pieces, data[start:]])


def terms(text: str) -> list[str]:
    """In the letter case that they were written in."""
    return re.findall(r"[^\W_]+", indexed(text.encode(errors="replace")).decode())


def stems(texts: Sequence[str]) -> list[list[str]]:
    """Each text as the index sees it."""
    found: list[list[str]] = [[] for _ in texts]
    rows = enumerate(indexed(text.encode(errors="replace")) for text in texts)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = '{TOKENIZER}')")
        db.execute("CREATE VIRTUAL TABLE places USING fts5vocab(texts, instance)")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)
        for at, stem in db.execute("SELECT doc, term FROM places ORDER BY doc, offset"):
            found[at].append(stem)
    return found


@lru_cache(1024)
def root(term: str) -> str:
    """What the forms of a term begin with: `retr` for `retries`."""
    stem = "".join(stems([term])[0]).removesuffix("i")
    while not term.lower().startswith(stem):
        stem = stem[:-1]
    return stem if term.isascii() else term


def phrases(query: str) -> list[tuple[str, ...]]:
    """Each term of the query, and each run of terms that it writes as one word."""
    found: dict[tuple[str, ...], None] = {}
    for word in query[:10_000].split():
        parts = [term.lower() for term in terms(word)]
        # One character of an unspaced script says little, so they count in pairs.
        unspaced = [bool(re.match(f"[{_UNSPACED}]", term)) for term in parts]
        for at, term in enumerate(parts):
            if all(pair := unspaced[at : at + 2]) and len(pair) == 2:
                found[term, parts[at + 1]] = None
            elif not (unspaced[at] and at and unspaced[at - 1]):
                found[term,] = None
        if 1 < len(parts) <= 8:
            found[tuple(parts)] = None
            # As `HTTPServer` may be spelled `httpserver`.
            if not any(unspaced):
                found["".join(parts),] = None
    return list(found)[:_MOST_TERMS]


def match_expression(found: list[tuple[str, ...]]) -> str:
    """An FTS5 query. Terms are only letters and digits, and quoted, so none is an operator."""
    return " OR ".join(f'"{" ".join(phrase)}"' for phrase in found)
