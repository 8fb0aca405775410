"""Stores finished runs, so that the same question over the same sources can be replayed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from chi.plugin.helpers import locked, write_atomic

EPISODES_FILE = "episodes.jsonl"
_EPISODES_KEPT = 4000


class Episode(NamedTuple):
    # A hash of the task, the models and the SHA-256 of every file of the context.
    key: str
    model: str
    prompt: str
    answer: str
    tokens: int
    # Seconds since 1970.
    at: float


class Episodes:
    """The file of finished runs. Its methods block, and damaged lines are skipped."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / EPISODES_FILE

    def all(self) -> list[Episode]:
        return list(_parsed(self._lines()))

    def find(self, key: str) -> Episode | None:
        marker = key.encode()
        likely = (line for line in reversed(self._lines()) if marker in line)
        return next((episode for episode in _parsed(likely) if episode.key == key), None)

    def add(self, episode: Episode) -> None:
        line = json.dumps(episode._asdict()).encode() + b"\n"
        with locked(self._folder / "lock"):
            lines = self._lines()
            # Rewrite the file if it is full, or if a crash left its last line unfinished.
            if len(lines) >= _EPISODES_KEPT or (lines and not lines[-1].endswith(b"\n")):
                whole = [old for old in lines[1 - _EPISODES_KEPT :] if old.endswith(b"\n")]
                write_atomic(self._path, [*whole, line])
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                with open(os.open(self._path, flags, 0o600), "wb") as file:
                    file.write(line)

    def _lines(self) -> list[bytes]:
        try:
            return self._path.read_bytes().splitlines(keepends=True)
        except OSError:
            return []


def _parsed(lines: Iterable[bytes]) -> Iterator[Episode]:
    for line in lines:
        try:
            row = json.loads(line)
            episode = Episode(*(row[name] for name in Episode._fields))
        except (ValueError, TypeError, KeyError, RecursionError):
            continue
        if all(isinstance(text, str) for text in episode[:4]) and isinstance(episode.at, float):
            yield episode
