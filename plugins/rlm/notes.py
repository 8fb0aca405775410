"""Notes that earlier runs made, searched by BM25."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chi.plugin.helpers import locked, one_line, read_json_object, write_json
from chi.plugin.search import rank_texts

NOTES_FILE = "notes.json"
_NOTES_KEPT, _NOTE_CHARS, _LINKS = 1000, 2000, 4


class RunNote(NamedTuple):
    id: int
    content: str
    tags: Sequence[str] = ()
    paths: Sequence[str] = ()
    # The ids of the nearest notes when it was written.
    links: Sequence[int] = ()


class Notes:
    """The file of notes. Its methods block, and a damaged file or note is ignored."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / NOTES_FILE

    def all(self) -> list[RunNote]:
        return _notes(read_json_object(self._path))

    @property
    def distilled_until(self) -> float:
        """The time of the newest episode that notes were made from."""
        until = read_json_object(self._path).get("distilled_until")
        return until if isinstance(until, float) else 0.0

    def find(self, query: str, k: int) -> list[RunNote]:
        return _ranked(self.all(), query, k)

    def add(self, drafts: Iterable[RunNote], distilled_until: float | None = None) -> None:
        with locked(self._folder / "lock"):
            stored = read_json_object(self._path)
            notes = _notes(stored)
            for draft in drafts:
                content = one_line(draft.content, _NOTE_CHARS)
                if all(note.content != content for note in notes):
                    links = [note.id for note in _ranked(notes, content, _LINKS)]
                    number = max((note.id for note in notes), default=0) + 1
                    notes.append(RunNote(number, content, draft.tags[:16], draft.paths[:64], links))
            stored |= {"format": 1, "notes": [note._asdict() for note in notes[-_NOTES_KEPT:]]}
            if distilled_until is not None:
                stored["distilled_until"] = distilled_until
            write_json(self._path, stored)


def _notes(stored: dict[str, Any]) -> list[RunNote]:
    notes = []
    for row in rows if isinstance(rows := stored.get("notes"), list) else ():
        try:
            tags, paths = ([str(item) for item in row.get(key, ())] for key in ("tags", "paths"))
            links = [int(link) for link in row.get("links", ())]
            notes.append(RunNote(int(row["id"]), str(row["content"]), tags, paths, links))
        except (AttributeError, KeyError, TypeError, ValueError):
            continue
    return notes


def _ranked(notes: list[RunNote], query: str, k: int) -> list[RunNote]:
    texts = [" ".join([note.content, *note.tags, *note.paths]) for note in notes]
    return [notes[position] for position in rank_texts(query, texts)[:k]]
