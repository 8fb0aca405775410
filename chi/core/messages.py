"""A session's stored messages. Keys that chi doesn't know are kept in `extra`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

SYSTEM = "system"
USER = "user"
MODEL = "model"
TOOL_RESPONSE = "tool_response"

INTERRUPTED_RESULT = "Error: interrupted; its effects are unknown. Check before running it again."


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    # The arguments are a string if what the model sent wasn't a JSON object.
    arguments: Mapping[str, Any] | str
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ToolCall:
        extra = dict(data)
        arguments = _take(extra, "arguments", (dict, str))
        return cls(
            _take(extra, "id", str) or "",
            _take(extra, "name", str) or "",
            {} if arguments is None else arguments,
            extra,
        )

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "arguments": self.arguments, **self.extra}


@dataclass(frozen=True)
class ImageRef:
    """An image stored in the session's sidecar folder. `file` is relative to that folder."""

    file: str
    name: str = ""
    mime: str = ""
    # The other stored keys: width, height, bytes and source.
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ImageRef:
        extra = dict(data)
        file, name, mime = (_take(extra, key, str) or "" for key in ("file", "name", "mime"))
        return cls(file, name, mime, extra)

    def to_json(self) -> dict[str, Any]:
        known = {"file": self.file, "mime": self.mime, "name": self.name}
        return {key: value for key, value in known.items() if value} | dict(self.extra)


@dataclass(frozen=True)
class Message:
    """One entry of the history. It is immutable, so caches can key on its identity."""

    role: str
    content: str = ""
    kind: str | None = None
    source: str | None = None
    turn_id: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    thinking: str | None = None
    tool_call_id: str | None = None
    tool_ids: tuple[str, ...] = ()
    images: tuple[ImageRef, ...] = ()
    edits: Mapping[str, Any] = field(default_factory=dict)
    # chi's own additions, such as reasoning that a provider wants back.
    chi: Mapping[str, Any] = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def starts_turn(self) -> bool:
        """Whether this opens a turn, unlike a message sent mid-turn or a `!command`'s output."""
        if self.role != USER:
            return self.role == SYSTEM and self.turn_id is not None
        if self.kind is not None:
            return self.extra.get("turn_start") is True
        return self.turn_id is not None or not self.content.startswith("!(")

    @property
    def display(self) -> str | None:
        """The text that a plugin showed in place of this answer, if any."""
        shown = self.extra.get("display")
        return shown if isinstance(shown, str) else None

    def with_extra(self, **keys: Any) -> Message:
        return replace(self, extra={**self.extra, **keys})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Message:
        extra = dict(data)
        return cls(
            role=_take(extra, "role", str) or "",
            content=_take(extra, "content", str) or "",
            kind=_take(extra, "kind", str),
            source=_take(extra, "source", str),
            turn_id=_take(extra, "turn_id", str),
            tool_calls=_take_list(extra, "tool_calls", dict, ToolCall.from_json),
            thinking=_take(extra, "thinking", str),
            tool_call_id=_take(extra, "tool_call_id", str),
            tool_ids=_take_list(extra, "tool_ids", str, str),
            images=_take_list(extra, "images", dict, ImageRef.from_json),
            edits=_take(extra, "edits", dict) or {},
            chi=_take(extra, "chi", dict) or {},
            extra=extra,
        )

    def to_json(self) -> dict[str, Any]:
        optional = {
            "kind": self.kind,
            "source": self.source,
            "turn_id": self.turn_id,
            "tool_calls": [call.to_json() for call in self.tool_calls],
            "thinking": self.thinking,
            "tool_call_id": self.tool_call_id,
            "tool_ids": list(self.tool_ids),
            "images": [image.to_json() for image in self.images],
            "edits": self.edits,
            "chi": self.chi,
        }
        present = {key: value for key, value in optional.items() if value}
        return {"role": self.role, "content": self.content, **self.extra, **present}


def _take(data: dict[str, Any], key: str, kind: type | tuple[type, ...]) -> Any:
    """Pop a value of the given type from `data`.

    An empty value, or one of another type, stays in `data` so that it is saved back unchanged.
    """
    value = data.get(key)
    if isinstance(value, kind) and (value or key in ("content", "arguments")):
        return data.pop(key)
    return None


def _take_list(
    data: dict[str, Any], key: str, kind: type, convert: Callable[[Any], Any]
) -> tuple[Any, ...]:
    items = data.get(key)
    if not (items and isinstance(items, list) and all(isinstance(item, kind) for item in items)):
        return ()
    return tuple(convert(item) for item in data.pop(key))
