"""Reading JSON from a server, where any value may be missing or of the wrong type."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from chi.core.text import well_formed

_MAX_DEPTH = 100


def _finite(text: str) -> float | None:
    value = float(text)
    return value if math.isfinite(value) else None


# Not strict, because models put raw newlines in strings. NaN and infinity become None, as a session
# file that held them wouldn't be valid JSON.
DECODER = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)


def parse(text: str, otherwise: Any = None) -> Any:
    try:
        return DECODER.decode(text)
    except (ValueError, RecursionError):
        return otherwise


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e15:
        return None
    return value


def count(value: object) -> int | None:
    found = number(value)
    return None if found is None else int(found)


def parse_arguments(text: str) -> dict[str, Any] | str:
    """Parse a call's arguments into an object, even if encoded twice. Otherwise return the text."""
    text = well_formed(text)
    if text.strip() in ("", "null", '""'):
        return {}
    value = parse(text)
    if isinstance(value, str):
        value = parse(value)
    if not isinstance(value, dict) or _too_deep(value):
        return text
    if re.search(r"\\u[dD][89a-fA-F]", text):
        return mapping(parse(well_formed(json.dumps(value, ensure_ascii=False))))
    return value


def _too_deep(value: object) -> bool:
    """Whether a value is nested so deeply that encoding it later could overflow the stack."""
    level = [value]
    for _ in range(_MAX_DEPTH):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return False
    return True
