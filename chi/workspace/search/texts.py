"""Ranking a short list of texts that is held in memory, such as notes or tool descriptions."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from chi.workspace.search.terms import TOKENIZER, indexable, match_expression, phrases

_TITLE_WEIGHT = 4


def rank_texts(
    query: str, texts: Sequence[str], titles: Sequence[str] = (), *, every_word: bool = False
) -> list[int]:
    """The positions of the texts that share a term with the query, best first.

    `titles` has one name for each text. A term counts for more there. With `every_word`, a
    text must have all the words of the query.
    """
    if not texts or not (wanted := phrases(query, whole_identifiers=not every_word)):
        return []
    rows = zip(map(indexable, titles or [""] * len(texts)), map(indexable, texts), strict=True)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(title, text, tokenize = '{TOKENIZER}')")
        db.executemany("INSERT INTO texts VALUES (?, ?)", rows)
        # FTS5 gives no weight to a term that half of the rows have, which in a list of three is
        # nearly every term. Empty rows keep the weights above zero.
        db.executemany("INSERT INTO texts VALUES ('', '')", [()] * (len(texts) + 1))
        ranked = db.execute(
            "SELECT rowid - 1 FROM texts WHERE texts MATCH ? ORDER BY bm25(texts, ?, 1), rowid",
            (match_expression(wanted, "AND" if every_word else "OR"), _TITLE_WEIGHT),
        )
        return [position for (position,) in ranked]
