"""A batch's output file, which is also its record of what is done.

Each result is appended as it arrives, so a kill loses none. Closing puts them in input order.
"""

from __future__ import annotations

import fcntl
import json
import os
from array import array
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.errors import StorageError, UsageError
from chi.core.files import storing, to_json, write_atomic

_LINE_START = b'{"item":'
_NOT_YET = -1


class _Line(NamedTuple):
    offset: int
    # This is None if someone has removed the key from the line.
    key: str | None
    answered: bool
    # True if the answer hit the model's output limit, in which case it is asked for again.
    cut: bool


class OutputFile:
    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(name)))
        if os.path.exists(name) and not os.path.isfile(name):
            raise UsageError(f"the output, {os.fspath(name)}, must be a regular file")
        with storing(self.path, "open"):
            self._file = self.path.open("a+b")
        # The lines of earlier runs that this run has not reused, by item.
        self._earlier: dict[bytes, list[_Line]] = {}
        self._seen: set[bytes] = set()
        # The file offset of each result, by its item's position in the input.
        self._offsets = array("q")
        try:
            self._lock()
            with storing(self.path, "read"):
                self._load()
        except BaseException:
            self._file.close()
            raise

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(f"another chi map is writing {self.path}; wait for it") from None

    def _load(self) -> None:
        self._file.seek(0)
        offset, line = 0, b"\n"
        for number, line in enumerate(self._file, 1):
            if result := _parse(line):
                answered, cut = result["status"] == "answered", bool(result.get("truncated"))
                entry = _Line(offset, result.get("key"), answered, cut)
                self._earlier.setdefault(_digest(result["item"]), []).append(entry)
            elif not line.endswith(b"\n") and line.startswith(_LINE_START[: len(line)]):
                self._file.truncate(offset)  # The last line was cut short by a kill.
                return
            elif line.strip():
                raise StorageError(
                    f"{self.path}, line {number}, is no result of chi map, so the file is left "
                    "as it is; choose another, or delete that line"
                )
            offset += len(line)
        if not line.endswith(b"\n"):
            self._file.write(b"\n")

    def take(self, place: int, item: Any, key: str | None) -> dict[str, Any] | None:
        """Return an earlier run's answer to the same question, if any.

        Call this once for each item.
        """
        self._offsets.append(_NOT_YET)
        if (lines := self._earlier.get(digest := _digest(item))) is None:
            return None
        self._seen.add(digest)
        whole = (one for one in lines if one.answered and not one.cut)
        found = next((one for one in whole if one.key in (key, None)), None)
        if found is None:
            return None
        lines.remove(found)
        self._offsets[place] = found.offset
        return _parse(self._line_at(found.offset))

    def add(self, place: int, result: dict[str, Any]) -> None:
        with storing(self.path):
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(to_json(result).encode() + b"\n")
            self._file.flush()
        self._offsets[place] = offset

    def close(self, *, finished: bool) -> None:
        """Rewrite the file in input order. Lines for items that this run wasn't given go last."""
        others = (
            line.offset
            for digest, lines in self._earlier.items()
            for line in lines
            if digest not in self._seen or (line.answered and not finished)
        )
        offsets = chain((one for one in self._offsets if one != _NOT_YET), sorted(others))
        with storing(self.path), self._file:
            mode = os.fstat(self._file.fileno()).st_mode & 0o777
            write_atomic(self.path, self._lines_at(offsets), mode=mode)

    def _lines_at(self, offsets: Iterable[int]) -> Iterator[bytes]:
        return (self._line_at(offset).removeprefix(b"\xef\xbb\xbf") for offset in offsets)

    def _line_at(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline()


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and {"item", "status"} <= value.keys() else None


def _digest(item: Any) -> bytes:
    return sha256(to_json(item).encode()).digest()[:16]
