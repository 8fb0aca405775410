"""BM25 search on SQLite FTS5, kept between runs.

Texts are indexed by their SHA-256, not by their path. So one index serves every version of a
context and every child's share of it, an edit costs one file, and no result is ever stale.
"""

from __future__ import annotations

import re
import sqlite3
import threading
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from chi.plugin import ChiError
from chi.plugin.helpers import make_dir

from ..threads import Check
from .packs import Entry
from .terms import TOKENIZER, indexed, match_expression, phrases, root

Result = TypeVar("Result")
_WINDOW_LINES = 40
# Lines this long are data, not prose; such a window is cut at a space.
_WINDOW_BYTES = 32 << 10
_BLOCK_BYTES = 4 << 20
_BATCH_WINDOWS = 512
_SNIPPET_CHARS = 400
# A row's id is its text's id in the high bits and its window's number in the low ones.
_WINDOW_BITS = 26
# FTS5 can't forget a text that it didn't store, so the index starts over past this much waste.
_WASTE_SHARE, _WASTE_FLOOR = 0.5, 4 << 20
_MATCHING = f"FROM windows WHERE windows MATCH ? AND in_context(rowid >> {_WINDOW_BITS})"
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_VTAB", "SQLITE_NOTADB")
_SCHEMA = f"""
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS texts (
        id INTEGER PRIMARY KEY, sha256 TEXT UNIQUE, size INTEGER, starts BLOB
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS windows USING fts5(
        text, content = '', tokenize = '{TOKENIZER}'
    );
"""


class Window(NamedTuple):
    path: str
    line: int
    text: str
    # Its offset in the file.
    start: int = 0
    score: float = 0


class View:
    """The index as one context sees it. Expressions are FTS5's."""

    def __init__(
        self, db: sqlite3.Connection, context: Mapping[str, Entry], text_of: Mapping[str, int]
    ) -> None:
        self._db, self._context = db, context
        # Files with the same text share their rows.
        self._paths: dict[int, list[str]] = {}
        for path, text_id in text_of.items():
            self._paths.setdefault(text_id, []).append(path)
        db.create_function("in_context", 1, self._paths.__contains__, deterministic=True)

    def count(self, expression: str) -> int:
        return int(self._db.execute(f"SELECT count(*) {_MATCHING}", (expression,)).fetchone()[0])

    def best(self, expression: str, k: int) -> list[Window]:
        query = f"SELECT rowid, -bm25(windows) AS score {_MATCHING} ORDER BY 2 DESC, 1 LIMIT ?"
        found = (
            self._window(path, row, score)
            for row, score in self._db.execute(query, (expression, k)).fetchall()
            for path in self._paths[row >> _WINDOW_BITS]
        )
        return list(islice(found, k))

    def _window(self, path: str, row: int, score: float) -> Window:
        text_id, number = divmod(row, 1 << _WINDOW_BITS)
        query = "SELECT substr(starts, ?, 12) FROM texts WHERE id = ?"
        starts = self._db.execute(query, (8 * number + 1, text_id)).fetchone()[0]
        start, line, end = array("I", starts)
        text = self._context[path].read(start, end - start).decode(errors="ignore")
        return Window(path, line, text, start, float(f"{score:.4g}"))


class Index:
    def __init__(self, path: Path, whole: Mapping[str, Entry]) -> None:
        """Whatever `whole` has is worth keeping, however little of it a search covers."""
        self.path = path
        self._worth_keeping = {entry.sha256: entry.size for entry in whole.values()}
        # How many texts this object has had to index.
        self.texts_added = 0
        self._lock = threading.Lock()

    def search(
        self,
        context: Mapping[str, Entry],
        query: str,
        k: int,
        paths: list[str] | None,
        check: Check,
    ) -> list[dict[str, Any]]:
        """The best windows of `context`, or of its `paths`, each as a line and a snippet."""
        if not (wanted := phrases(query)):
            return []

        def hits(view: View) -> list[dict[str, Any]]:
            return [_hit(window, wanted) for window in view.best(match_expression(wanted), k)]

        return self.consult(context, hits, check, paths)

    def consult(
        self,
        context: Mapping[str, Entry],
        work: Callable[[View], Result],
        check: Check,
        paths: list[str] | None = None,
    ) -> Result:
        """Index what is new in `context`, and let `work` query it. Blocks; call it in a thread."""

        def attempt() -> Result:
            make_dir(self.path.parent)
            self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, timeout=0.2, isolation_level=None)) as db:
                _patiently(db, f"{_SCHEMA} BEGIN EXCLUSIVE;", check)
                ids = self._update(db, context, check)
                within = context if paths is None else filter(context.__contains__, paths)
                result = work(
                    View(db, context, {path: ids[context[path].sha256] for path in within})
                )
                db.execute("COMMIT")
                return result

        with self._lock:
            try:
                try:
                    return attempt()
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorname not in _DAMAGED:
                        raise
                    self.path.unlink(missing_ok=True)
                    return attempt()
            except sqlite3.Error as error:
                raise ChiError(f"the search index {self.path} failed: {error}") from error

    def _tidy_once(self, db: sqlite3.Connection) -> None:
        kept, self._worth_keeping = self._worth_keeping, {}
        sizes = db.execute("SELECT sha256, size FROM texts") if kept else ()
        waste = sum(size for sha256, size in sizes if sha256 not in kept)
        if waste > _WASTE_FLOOR + _WASTE_SHARE * sum(kept.values()):
            db.execute("DELETE FROM texts")
            db.execute("INSERT INTO windows (windows) VALUES ('delete-all')")

    def _update(
        self, db: sqlite3.Connection, context: Mapping[str, Entry], check: Check
    ) -> dict[str, int]:
        needed = {entry.sha256: entry for entry in context.values()}
        self._tidy_once(db)
        ids: dict[str, int] = dict(db.execute("SELECT sha256, id FROM texts"))
        missing = [entry for sha256, entry in needed.items() if sha256 not in ids]
        if not missing:
            return ids
        if not ids:
            # A larger buffer than the usual 1 MiB means fewer segments to merge.
            db.execute("INSERT INTO windows (windows, rank) VALUES ('hashsize', 8 << 20)")
        first_id = max(ids.values(), default=0) + 1
        texts = []

        def rows() -> Iterator[tuple[int, bytes]]:
            for text_id, entry in enumerate(missing, first_id):
                # The offset and the line of each window, and of the end.
                starts = array("I", [0, 1])
                for number, window in enumerate(windows_of(entry, check)):
                    starts.extend((starts[-2] + len(window), starts[-1] + window.count(b"\n")))
                    yield text_id << _WINDOW_BITS | number, indexed(window)
                texts.append((text_id, entry.sha256, entry.size, starts.tobytes()))
                ids[entry.sha256] = text_id

        # Taking turns by the batch, not by the row, keeps each side's data in the CPU's cache.
        waiting = rows()
        while batch := list(islice(waiting, _BATCH_WINDOWS)):
            db.executemany("INSERT INTO windows (rowid, text) VALUES (?, ?)", batch)
        db.executemany("INSERT INTO texts VALUES (?, ?, ?, ?)", texts)
        self.texts_added += len(missing)
        return ids


def _patiently(db: sqlite3.Connection, script: str, check: Check) -> None:
    """Wait for another process that is indexing, for as long as the result is wanted."""
    while True:
        try:
            db.executescript(script)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            check()


def read_through(entries: Mapping[str, Entry], check: Check) -> Iterator[Window]:
    for path, entry in entries.items():
        line, start = 1, 0
        for data in windows_of(entry, check):
            yield Window(path, line, data.decode(errors="ignore"), start)
            line, start = line + data.count(b"\n"), start + len(data)


def windows_of(entry: Entry, check: Check) -> Iterator[bytes]:
    lines = re.compile(rb"(?!\Z)(?:.*\n?){1,%d}" % _WINDOW_LINES)
    start = 0
    while start < entry.size:
        check()
        block = entry.read(start, _BLOCK_BYTES)
        windows = [piece for window in lines.findall(block) for piece in _cut(window)]
        # The block's end may fall inside its last window, which the next block then starts with.
        if start + len(block) < entry.size:
            windows.pop()
        yield from windows
        start += sum(map(len, windows))


def _cut(window: bytes) -> Iterator[bytes]:
    start = 0
    while len(window) - start > _WINDOW_BYTES:
        limit = start + _WINDOW_BYTES
        end = window.rfind(b"\n", start, limit) + 1 or window.rfind(b" ", start, limit) + 1 or limit
        yield window[start:end]
        start = end
    yield window[start:]


def _hit(window: Window, wanted: list[tuple[str, ...]]) -> dict[str, Any]:
    """The snippet starts at the line that has the most of the query."""
    patterns = [re.compile(r"[\W_]*".join(map(root, phrase)), re.IGNORECASE) for phrase in wanted]
    lines = window.text.split("\n")
    matches = [[found for each in patterns if (found := each.search(line))] for line in lines]
    best = max(range(len(lines)), key=lambda at: sum(len(found[0]) for found in matches[at]))
    start = 0
    if len(lines[best]) > _SNIPPET_CHARS and matches[best]:
        start = max(0, max(matches[best], key=lambda found: len(found[0])).start() - 100)
    snippet = "\n".join(lines[best:])[start : start + _SNIPPET_CHARS].rstrip("\n")
    place = {"path": window.path, "score": window.score, "line": window.line + best}
    return {**place, "snippet": snippet, "text": snippet}
