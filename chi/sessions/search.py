"""Full-text search of all sessions.

It indexes trigrams, so it finds any substring in any script.
"""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha1
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import to_json
from chi.core.messages import SYSTEM
from chi.core.text import one_line, well_formed
from chi.sessions import store
from chi.sessions.cache import SEARCH, file_versions, with_cache
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar

_TRIGRAM = 3
_SNIPPET_MARGIN = 50
_PIECE_TEXTS = 200
_HOLDERS = "SELECT id FROM pieces WHERE rowid IN"


class MessageHit(NamedTuple):
    role: str
    snippet: str
    # The message's index in the session, or None for a hit in the title.
    message: int | None


def matching_ids(text: str) -> set[str]:
    """The sessions that hold every word and quoted phrase of `text`, whatever its case."""
    versions = file_versions()
    for session_id in versions:
        with suppress(OSError):
            stat = (paths.sessions_dir() / session_id / "journal.jsonl").stat()
            versions[session_id] += f"+{stat.st_size}"

    def query(database: sqlite3.Connection) -> set[str]:
        _sync(database, versions)
        conditions, values = [], []
        for word in _terms(text)[:100]:
            indexed = len(word) >= _TRIGRAM
            inner = "body MATCH ?" if indexed else "instr(body, ?)"
            conditions.append(f"id IN ({_HOLDERS} (SELECT rowid FROM texts WHERE {inner}))")
            # In FTS5 a quoted phrase is literal text, and a quote inside it is doubled.
            values.append('"' + word.replace('"', '""') + '"' if indexed else word)
        where = " AND ".join(conditions) or "0"
        return {row[0] for row in database.execute(f"SELECT id FROM files WHERE {where}", values)}

    return with_cache(SEARCH, query) if versions else set()


def hits(record: Record, text: str, most: int = 3) -> list[MessageHit]:
    """Return snippets of the best messages: those with the whole phrase, then with most words."""
    words = _terms(text)
    ranked = []
    for index, role, content in _texts(record):
        line = one_line(content)
        folded = _fold(line)
        places = [at for word in words if (at := folded.find(word)) >= 0]
        if places:
            phrase = folded.find(" ".join(words))
            at = (places[0] if phrase < 0 else phrase) * len(line) // len(folded)
            start, end = max(0, at - _SNIPPET_MARGIN), at + len(text) + _SNIPPET_MARGIN
            snippet = (
                ("…" if start > 0 else "") + line[start:end] + ("…" if end < len(line) else "")
            )
            ranked.append(((phrase < 0, -len(places)), MessageHit(role, snippet, index)))
    return [hit for _, hit in sorted(ranked, key=lambda pair: pair[0])[:most]]


def _sync(database: sqlite3.Connection, versions: dict[str, str]) -> None:
    for table in (
        "TABLE IF NOT EXISTS files (id TEXT UNIQUE, version)",
        "TABLE IF NOT EXISTS pieces (id TEXT, digest BLOB, UNIQUE (id, digest))",
        "VIRTUAL TABLE IF NOT EXISTS texts USING fts5(body, tokenize = 'trigram')",
    ):
        database.execute(f"CREATE {table}")
    known = dict(database.execute("SELECT id, version FROM files").fetchall())
    for session_id in {*known, *versions}:
        if known.get(session_id) != versions.get(session_id):
            database.execute("DELETE FROM files WHERE id = ?", (session_id,))
            texts: list[str] = []
            with suppress(ChiError):  # Skip a file that can't be read. The listing reports it.
                texts = [text for *_, text in _texts(store.load(Sidecar(session_id)))]
                entry = session_id, versions.get(session_id)
                database.execute("INSERT INTO files VALUES (?, ?)", entry)
            _index(database, session_id, texts)


def _index(database: sqlite3.Connection, session_id: str, texts: list[str]) -> None:
    """Index a session in pieces, so that a new turn reindexes only the last piece."""
    starts = range(0, len(texts), _PIECE_TEXTS)
    bodies = ("\n".join(texts[at : at + _PIECE_TEXTS]) for at in starts)
    new = {sha1(body.encode(errors="replace")).digest(): body for body in bodies}
    stored = database.execute("SELECT rowid, digest FROM pieces WHERE id = ?", (session_id,))
    for row, digest in stored.fetchall():
        if new.pop(digest, None) is None:
            database.execute("DELETE FROM pieces WHERE rowid = ?", (row,))
            database.execute("DELETE FROM texts WHERE rowid = ?", (row,))
    for digest, body in new.items():
        row = database.execute("INSERT INTO pieces VALUES (?, ?)", (session_id, digest)).lastrowid
        database.execute("INSERT INTO texts(rowid, body) VALUES (?, ?)", (row, _fold(body)))


def _texts(record: Record) -> Iterator[tuple[int | None, str, str]]:
    """Yield each searchable text of a session, with its message's index and role."""
    if given := record.kept("title").get("given"):
        yield None, "title", str(given)
    for index, message in enumerate(record.messages):
        if message.role != SYSTEM or message.kind == "note":
            yield index, message.role, message.content
        for call in message.tool_calls:
            yield index, message.role, f"{call.name} {to_json(call.arguments)}"


def _terms(text: str) -> list[str]:
    """Split a query into words and quoted phrases. Curly quotes count, as phones type them."""
    found = re.findall(r'["“„]([^"“”]*[^"“”\s][^"“”]*)["“”]|(\S+)', _fold(text))
    return [" ".join(phrase.split()) or word for phrase, word in found]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", well_formed(text).replace("\0", " ").casefold())
