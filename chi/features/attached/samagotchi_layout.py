"""Sources that samagotchi attached. They keep its layout, so that it can still read them."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path
from typing import Any

from chi.core.files import read_json_object

Json = dict[str, Any]

# samagotchi's file, in a session's folder, of what that session's model has seen.
RESERVED = "subscriptions"
_THEIR_KEYS = {"version": "serial", "wake_version": "wake_serial", "updated_at": "fetched_at"}


def source_from(name: str, stored: Json) -> Json:
    if not stored or isinstance(stored.get("added_at"), str):
        return stored
    return {} if name == RESERVED else stored | {"added_at": str(stored.get("created_at", ""))}


def snapshot_from(stored: Json) -> Json:
    ours = {key: stored[theirs] for key, theirs in _THEIR_KEYS.items() if theirs in stored}
    return {"version": int(bool(stored.get("text")))} | stored | ours


def snapshot_to(fields: Json, earlier: Json) -> Json:
    stored = earlier | {_THEIR_KEYS.get(key, key): value for key, value in fields.items()}
    stored |= {
        "revision": fields["text"] and sha256(fields["text"].encode()).hexdigest(),
        "wake": 0 < fields["version"] == fields["wake_version"],
        "error_since": fields["error"] and (earlier.get("error_since") or fields["checked_at"]),
    }
    return {key: value for key, value in stored.items() if value}


def told_of(source_file: Path, session_folder: Path) -> Json:
    """What samagotchi has told a session's model of this source."""
    entry = read_json_object(session_folder / f"{RESERVED}.json").get(source_file.stem)
    if not isinstance(entry, dict) or "created_at" not in read_json_object(source_file):
        return {}
    seen = entry.get("seen_serial")
    return {"version": seen if type(seen) is int else 0, "failing": bool(entry.get("error_seen"))}
