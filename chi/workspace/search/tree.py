"""Searching the files of a folder once, with nothing kept on disk."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from chi.core.encoding import text_encoding
from chi.core.files import decode_text
from chi.secrets.names import is_secret_file
from chi.workspace.listing import list_files
from chi.workspace.search.index import PassageIndex
from chi.workspace.search.passages import Passage
from chi.workspace.search.terms import phrases, root

# A larger file is data or generated, and would crowd out all the others.
_MAX_FILE_BYTES = 1 << 20
# Splitting and indexing cost far more than reading, so only the likeliest files are indexed.
_INDEXED_BYTES = 2 << 20


class _Text(NamedTuple):
    data: bytes
    # The index lasts for one search, so it never has to tell two versions of a file apart.
    sha256: str = ""

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, start: int, size: int) -> bytes:
        return self.data[start : start + size]


def search_tree(
    folder: Path,
    query: str,
    limit: int = 10,
    *,
    paths: Iterable[str] | None = None,
    skip: Callable[[str], bool] = lambda path: False,
    seconds: float = 5,
) -> list[Passage]:
    """The passages under `folder` that match `query` best. It blocks; call it in a thread.

    `paths`, relative to the folder, are the files to search; by default, those that git doesn't
    ignore. Secrets, links, binary files, files over 1 MiB and those that `skip` picks are left
    out, and so is what hasn't been read after `seconds`.
    """
    deadline = time.monotonic() + seconds
    if paths is None:
        paths = list_files(folder, seconds=seconds / 2).paths
    roots = sorted({root(term) for phrase in phrases(query) for term in phrase})
    # If time runs out, files named after a word of the query have been read, then shallow ones.
    ordered = sorted(paths, key=lambda at: (not any(map(at.lower().count, roots)), at.count("/")))
    counts, sizes = {}, {}
    for path, text in searchable_texts(folder, ordered, skip):
        if time.monotonic() > deadline:
            break
        lowered = f"{path}\n{text}".lower()
        counts[path], sizes[path] = [lowered.count(each) for each in roots], len(text)
    files = {
        path: _Text(text.encode(errors="replace"))
        for path, text in searchable_texts(folder, _likeliest(counts, sizes), skip)
    }
    return PassageIndex(None).search(files, query, limit)


def searchable_texts(
    folder: Path, paths: Iterable[str], skip: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    """Yield each path with its text, skipping secrets, links, and binary or huge files."""
    base = os.path.realpath(folder)
    for path in paths:
        file = os.path.join(base, path)
        if is_secret_file(file) or skip(path) or os.path.realpath(file) != file:
            continue
        try:
            if not os.path.isfile(file) or os.path.getsize(file) > _MAX_FILE_BYTES:
                continue
            data = Path(file).read_bytes()
        except OSError:
            continue
        if b"\0" not in data or (text_encoding(data[:4096]) or "").startswith("utf-"):
            yield path, decode_text(data)


def _likeliest(counts: dict[str, list[int]], sizes: dict[str, int]) -> list[str]:
    """The files with the most and the rarest of the query's words, as many as can be indexed."""
    files_with_word = [sum(map(bool, column)) for column in zip(*counts.values(), strict=True)]
    weights = [math.log(1 + len(counts) / (files or 1)) for files in files_with_word]

    def promise(path: str) -> float:
        pairs = zip(weights, counts[path], strict=True)
        return sum(weight * count / (count + 1) for weight, count in pairs)

    chosen, room = [], _INDEXED_BYTES
    for path in sorted(counts, key=promise, reverse=True):
        if sizes[path] <= room:
            chosen.append(path)
            room -= sizes[path]
    return sorted(chosen)
