"""How text and queries are cut into search terms.

SQLite's tokenizer splits at punctuation and underscores and folds case in any script. What it
can't do is done first: parting camel case, and parting scripts that are written without spaces.
"""

from __future__ import annotations

import re
import unicodedata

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


def phrases(query: str) -> list[tuple[str, ...]]:
    """Each term of the query, and each run of terms that it writes as one word."""
    found: dict[tuple[str, ...], None] = {}
    for word in query[:10_000].split():
        terms = re.findall(r"[^\W_]+", indexed(word.encode(errors="replace")).decode().lower())
        # One character of an unspaced script says little, so they count in pairs.
        unspaced = [bool(re.match(f"[{_UNSPACED}]", term)) for term in terms]
        for at, term in enumerate(terms):
            if all(pair := unspaced[at : at + 2]) and len(pair) == 2:
                found[term, terms[at + 1]] = None
            elif not (unspaced[at] and at and unspaced[at - 1]):
                found[term,] = None
        if 1 < len(terms) <= 8:
            found[tuple(terms)] = None
            # As `HTTPServer` may be spelled `httpserver`.
            if not any(unspaced):
                found["".join(terms),] = None
    return list(found)[:_MOST_TERMS]


def match_expression(found: list[tuple[str, ...]]) -> str:
    """An FTS5 query. Terms are only letters and digits, and quoted, so none is an operator."""
    return " OR ".join(f'"{" ".join(phrase)}"' for phrase in found)
