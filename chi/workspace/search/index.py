"""BM25 search of passages, on SQLite FTS5.

A file is indexed under its path and its SHA-256. So one index serves every version of a folder and
any part of it, an edit costs one file, and no result is ever stale. The index holds no text.
"""

from __future__ import annotations

import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from chi.core.errors import StorageError
from chi.core.files import make_dir
from chi.workspace.search.kinds import is_changelog, is_test
from chi.workspace.search.passages import Passage, located_passages
from chi.workspace.search.terms import TOKENIZER, indexable, match_expression, phrases, stems
from chi.workspace.search.weights import QueryWeights

Result = TypeVar("Result")
_BLOCK_BYTES = 4 << 20
_BATCH_PASSAGES = 512
# A passage's id is its file's id in the high bits and its own number in the low ones.
_PASSAGE_BITS = 26
# FTS5 can't forget a text that it didn't store, so the index starts over past this much waste.
_WASTE_SHARE, _WASTE_FLOOR = 0.5, 4 << 20
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_VTAB", "SQLITE_NOTADB")
# Raise this when passages or terms change, so that older indexes are rebuilt.
_VERSION = 1
_SCHEMA = f"""
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path, sha256, size);
    CREATE TABLE IF NOT EXISTS passages (
        id INTEGER PRIMARY KEY, start, size, first_line, last_line, name, defines
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(
        defines, title, text, content = '', tokenize = '{TOKENIZER}'
    );
"""
_IS_SEARCHED = f"is_searched(rowid >> {_PASSAGE_BITS})"
_BEST = f"""
    SELECT rowid, -bm25(terms, 3, 1, 1) FROM terms
    WHERE terms MATCH ? AND {_IS_SEARCHED} ORDER BY 2 DESC, 1 LIMIT ?
"""
# This many extra passages are rescored, by what they define and which file they are in.
_SPARE_CANDIDATES = 200
_DEFINES_IDENTIFIER, _DEFINES_WORDS, _IN_SECONDARY_FILE = 2.0, 1.3, 0.6


class IndexedText(Protocol):
    """A file's text in UTF-8, which need not be in memory."""

    @property
    def size(self) -> int: ...

    @property
    def sha256(self) -> str: ...

    def read(self, start: int, size: int) -> bytes: ...


class PassageIndex:
    def __init__(self, path: Path | None, keep: Mapping[str, IndexedText] | None = None) -> None:
        """Without a `path`, nothing is kept between searches.

        `keep` lists all the files still in use, even those that a search doesn't cover.
        """
        self.path = path and path.with_suffix(f".{_VERSION}.db")
        self._in_use = {text.sha256: text.size for text in (keep or {}).values()}
        # How many files this object has had to index.
        self.files_added = 0
        self._lock = threading.Lock()

    def search(
        self,
        files: Mapping[str, IndexedText],
        query: str,
        limit: int,
        check: Callable[[], None] = lambda: None,
    ) -> list[Passage]:
        """Return the best passages. This blocks, and calls `check`, which may raise to stop it."""
        if not phrases(query):
            return []
        return self._consult(files, lambda db, paths: _best(db, paths, files, query, limit), check)

    def weigh(
        self, files: Mapping[str, IndexedText], query: str, check: Callable[[], None] = lambda: None
    ) -> QueryWeights:
        """Measure how rare each word of the query is in `files`."""

        def work(db: sqlite3.Connection, _: Mapping[int, str]) -> QueryWeights:
            wanted = phrases(query, whole_identifiers=False)
            # A pair is two characters of a script without spaces. Another wording often keeps one.
            wanted += [(character,) for pair in wanted if len(pair) == 2 for character in pair]
            count = f"SELECT count(*) FROM terms WHERE terms MATCH ? AND {_IS_SEARCHED}"
            having = {p: db.execute(count, (match_expression([p]),)).fetchone()[0] for p in wanted}
            (total,) = db.execute(f"SELECT count(*) FROM passages WHERE {_IS_SEARCHED}").fetchone()
            return QueryWeights(having, total)

        return self._consult(files, work, check)

    def _consult(
        self,
        files: Mapping[str, IndexedText],
        work: Callable[[sqlite3.Connection, Mapping[int, str]], Result],
        check: Callable[[], None],
    ) -> Result:
        """Index what is new in `files`, and give `work` the database and their paths by id."""

        def attempt() -> Result:
            if self.path:
                make_dir(self.path.parent)
                self.path.touch(0o600)
            place = self.path or ":memory:"
            with closing(sqlite3.connect(place, timeout=0.2, isolation_level=None)) as db:
                _run_when_unlocked(db, f"{_SCHEMA} BEGIN EXCLUSIVE;", check)
                self._drop_waste_once(db)
                paths = self._add_missing(db, files, check)
                db.create_function("is_searched", 1, paths.__contains__, deterministic=True)
                result = work(db, paths)
                db.execute("COMMIT")
                return result

        with self._lock:
            try:
                try:
                    return attempt()
                except sqlite3.DatabaseError as error:
                    if not self.path or error.sqlite_errorname not in _DAMAGED:
                        raise
                    self.path.unlink(missing_ok=True)
                    return attempt()
            except sqlite3.Error as error:
                raise StorageError(f"the search index {self.path} failed: {error}") from error

    def _drop_waste_once(self, db: sqlite3.Connection) -> None:
        in_use, self._in_use = self._in_use, {}
        sizes = db.execute("SELECT sha256, size FROM files") if in_use else ()
        waste = sum(size for sha256, size in sizes if sha256 not in in_use)
        if waste > _WASTE_FLOOR + _WASTE_SHARE * sum(in_use.values()):
            db.execute("DELETE FROM files")
            db.execute("DELETE FROM passages")
            db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")

    def _add_missing(
        self, db: sqlite3.Connection, files: Mapping[str, IndexedText], check: Callable[[], None]
    ) -> dict[int, str]:
        """Returns the path of each file by its id."""
        known = {row[1:]: row[0] for row in db.execute("SELECT id, path, sha256 FROM files")}
        if not known:
            # A larger buffer than the usual 1 MiB means fewer segments to merge.
            db.execute("INSERT INTO terms (terms, rank) VALUES ('hashsize', 8 << 20)")
        paths, next_id = {}, max(known.values(), default=0) + 1
        for path, text in files.items():
            key = path.encode(errors="replace"), text.sha256
            if (file_id := known.get(key)) is None:
                file_id, next_id = next_id, next_id + 1
                db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", (file_id, *key, text.size))
                _add_passages(db, file_id, read_passages(path, text, check))
                self.files_added += 1
            paths[file_id] = path
        return paths


def read_passages(
    path: str, text: IndexedText, check: Callable[[], None]
) -> Iterator[tuple[int, Passage]]:
    """Yield each passage with its offset in bytes, reading the text a block at a time."""
    block_start = lines_before = 0
    while block_start < text.size:
        check()
        data = text.read(block_start, _BLOCK_BYTES)
        if block_start + len(data) < text.size:
            breaks = (data.rfind(mark, len(data) // 2) + 1 for mark in (b"\n\n", b"\n", b" "))
            data = data[: next(filter(None, breaks), None)].decode(errors="ignore").encode()
        block, position, start = data.decode(), 0, block_start
        for offset, passage in located_passages(path, block):
            start += len(block[position:offset].encode())
            position = offset
            if lines_before:
                first, last = passage.first_line + lines_before, passage.last_line + lines_before
                passage = passage._replace(first_line=first, last_line=last)
            yield start, passage
        block_start, lines_before = block_start + len(data), lines_before + data.count(b"\n")


def _add_passages(
    db: sqlite3.Connection, file_id: int, passages: Iterator[tuple[int, Passage]]
) -> None:
    numbered = enumerate(passages, file_id << _PASSAGE_BITS)
    while batch := list(islice(numbered, _BATCH_PASSAGES)):
        places, terms = [], []
        for row, (start, passage) in batch:
            path, first_line, last_line, text, name, _, _ = passage
            defines = " ".join(passage.defines)
            places.append((row, start, len(text.encode()), first_line, last_line, name, defines))
            terms.append((row, indexable(defines), indexable(f"{path} {name}"), indexable(text)))
        db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)", places)
        db.executemany("INSERT INTO terms (rowid, defines, title, text) VALUES (?, ?, ?, ?)", terms)


def _best(
    db: sqlite3.Connection,
    paths: Mapping[int, str],
    files: Mapping[str, IndexedText],
    query: str,
    limit: int,
) -> list[Passage]:
    expression = match_expression(phrases(query))
    # Query definitions separately, since a long one may score below hundreds of short mentions.
    scores = dict(db.execute(_BEST, (f"defines: ({expression})", _SPARE_CANDIDATES)))
    scores.update(db.execute(_BEST, (expression, limit + _SPARE_CANDIDATES)))
    candidates, places = [], []
    for row in sorted(scores):
        stored = db.execute("SELECT * FROM passages WHERE id = ?", (row,)).fetchone()
        _, start, size, first_line, last_line, name, defines = stored
        path = paths[row >> _PASSAGE_BITS]
        defined = tuple(defines.split())
        candidates.append(Passage(path, first_line, last_line, "", name, defined, scores[row]))
        places.append((start, size))
    ranked = sorted(zip(_rescored(candidates, query), places, strict=True), key=_by_score)
    return [
        passage._replace(text=files[passage.path].read(*place).decode())
        for passage, place in ranked[:limit]
    ]


def _by_score(candidate: tuple[Passage, tuple[int, int]]) -> float:
    return -candidate[0].score


def _rescored(candidates: list[Passage], query: str) -> Iterator[Passage]:
    """Boost passages that define a name in the query, and demote tests and changelogs."""
    names = list({name for passage in candidates for name in passage.defines})
    query_stems, *name_stems = map(set, stems([query, *names]))
    query_words = re.findall(r"[\w$]+", query)
    gains = {}
    for name, parts in zip(names, name_stems, strict=True):
        # A name of one part, such as `get`, may be in a sentence by chance.
        if name in query_words and (len(parts) > 1 or name != name.lower() or name == query):
            gains[name] = _DEFINES_IDENTIFIER
        elif len(parts) > 1 and parts <= query_stems:
            gains[name] = _DEFINES_WORDS
    wants_secondary = not query_stems.isdisjoint(("test", "changelog"))
    for passage in candidates:
        factor = max((gains.get(name, 1) for name in passage.defines), default=1)
        # Tests and changelogs repeat the names of the source, and are seldom what is looked for.
        if not wants_secondary and (is_test(passage.path) or is_changelog(passage.path)):
            factor *= _IN_SECONDARY_FILE
        yield passage._replace(score=passage.score * factor)


def _run_when_unlocked(db: sqlite3.Connection, script: str, check: Callable[[], None]) -> None:
    """Wait for another process that is indexing, for as long as the result is wanted."""
    while True:
        try:
            db.executescript(script)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            check()
