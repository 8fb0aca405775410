"""A GGUF file's count of parameters. The `gguf` package takes seconds to read the same header."""

from __future__ import annotations

import math
import mmap
import struct
from pathlib import Path
from typing import Any

_STRING, _ARRAY = 8, 9
# The bytes in a value of each other type.
_WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}


def count_parameters(path: Path) -> int | None:
    """None if the file can't be read, or holds only part of a model."""
    if "-of-0" in path.stem:
        return None
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            magic, _version, tensors, entries = _take(data, "<4sIQQ")
            if magic != b"GGUF":
                return None
            for _ in range(entries):
                _skip(data, _STRING)
                _skip(data, *_take(data, "<I"))
            return sum(_tensor_size(data) for _ in range(tensors)) or None
    except (OSError, ValueError, KeyError, OverflowError, RecursionError, struct.error):
        return None


def _tensor_size(data: mmap.mmap) -> int:
    _skip(data, _STRING)
    (dimensions,) = _take(data, "<I")
    *shape, _kind, _offset = _take(data, f"<{min(dimensions, 4)}QIQ")
    return int(math.prod(shape))


def _skip(data: mmap.mmap, kind: int, count: int = 1) -> None:
    if kind not in (_STRING, _ARRAY):
        data.seek(data.tell() + _WIDTHS[kind] * count)
        return
    for _ in range(count):
        if kind == _ARRAY:
            _skip(data, *_take(data, "<IQ"))
        else:
            (length,) = _take(data, "<Q")
            data.seek(data.tell() + length)


def _take(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, data.read(struct.calcsize(layout)))
