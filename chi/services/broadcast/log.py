"""The log of what was broadcast to whom: one JSON object a line, in samagotchi's format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chi.core import paths
from chi.core.files import storing, to_json
from chi.core.log import append_rotating
from chi.models.loose_json import mapping, mappings, parse, string

_ROTATE_BYTES = 2 << 20

Json = dict[str, Any]


def _path() -> Path:
    return paths.state_dir() / "broadcast" / "log.jsonl"


def append(entry: Mapping[str, Any]) -> None:
    with storing(_path()):
        append_rotating(_path(), to_json(entry) + "\n", _ROTATE_BYTES)


def broadcasts() -> list[Json]:
    """Return the broadcasts, oldest first, with later corrections applied.

    Bad lines are skipped.
    """
    found: dict[str, Json] = {}
    for file in filter(Path.exists, (Path(f"{_path()}.1"), _path())):
        with storing(file, "read"):
            entries = [
                mapping(parse(line)) for line in file.read_text("utf-8", "replace").split("\n")
            ]
        for entry in entries:
            name = string(entry.get("id"))
            if entry.get("type") == "broadcast" and name:
                found[name] = entry | {"recipients": mappings(entry.get("recipients"))}
            elif entry.get("type") == "corrected" and name in found:
                for one in found[name]["recipients"]:
                    if one.get("session") == entry.get("session"):
                        one |= {"result": "delivered", "by": "user", "reason": "by hand"}
    return list(found.values())
