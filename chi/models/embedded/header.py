"""Reading a model's size from its GGUF header. The `gguf` package takes seconds to do that."""

from __future__ import annotations

import math
import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple

_UINT32, _INT32, _STRING, _ARRAY = 4, 5, 8, 9
# The bytes in a value of each other type.
_WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_MAX_LAYERS = 1000
_CACHE_VALUE_BYTES = 2


class _Header(NamedTuple):
    # The integer fields by name, without the architecture's prefix. Some have a value for each
    # layer.
    numbers: dict[str, tuple[int, ...]]
    parameters: int


def count_parameters(path: Path) -> int | None:
    """Count a model's parameters.

    Return None if the file is unreadable, or is one shard of many.
    """
    header = None if "-of-0" in path.stem else _read(path)
    return (header.parameters or None) if header else None


def cache_bytes_per_token(path: Path) -> int | None:
    """The size of the keys and values that llama.cpp keeps for a token; None if unknown."""
    numbers = header.numbers if (header := _read(path)) else {}
    try:
        (layers,), heads = numbers["block_count"], numbers["attention.head_count"]
        usual_length = (numbers["embedding_length"][0] // max(heads),)
    except (KeyError, ValueError, IndexError, ZeroDivisionError):
        return None
    shared_heads = numbers.get("attention.head_count_kv", heads)
    all_heads = shared_heads[0] * layers if len(shared_heads) == 1 else sum(shared_heads)
    lengths = (numbers.get(f"attention.{part}_length", usual_length) for part in ("key", "value"))
    return all_heads * sum(map(sum, lengths)) * _CACHE_VALUE_BYTES


def _read(path: Path) -> _Header | None:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            magic, _version, tensors, entries = _take(data, "<4sIQQ")
            if magic != b"GGUF":
                return None
            numbers = {}
            for _ in range(entries):
                name = data.read(*_take(data, "<Q")).decode(errors="replace")
                if (value := _whole_numbers(data)) and ".vision." not in name:
                    numbers[name.partition(".")[2]] = value
            return _Header(numbers, sum(_tensor_size(data) for _ in range(tensors)))
    except (OSError, ValueError, KeyError, OverflowError, RecursionError, struct.error):
        return None


def _whole_numbers(data: mmap.mmap) -> tuple[int, ...]:
    """Read one value. Return it if it is an integer or a short list of them, or else `()`."""
    (kind,), count = _take(data, "<I"), 1
    if kind == _ARRAY:
        kind, count = _take(data, "<IQ")
    if kind in (_UINT32, _INT32) and count <= _MAX_LAYERS:
        return _take(data, f"<{count}I")
    _skip(data, kind, count)
    return ()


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
