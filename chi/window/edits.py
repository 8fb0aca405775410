"""Edits: short stubs that are sent in place of tool outputs. The outputs stay in the session."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from chi.core.messages import Message
from chi.window.entries import Output
from chi.window.settings import LAYERS

STALE, FORGET = LAYERS
FORGET_TOOL = "forget_outputs"

# A key in a message's `chi` field. It maps each edited output to the output that caused the edit.
_CAUSES = "edit_causes"


class Edit(NamedTuple):
    # The layer that made the edit: `stale` or `forget`.
    kind: str
    note: str
    staged_at: str | None = None
    applied_at: str | None = None
    # The line ranges that are still sent, and the number of the line before the output's first.
    keep: tuple[tuple[int, int], ...] = ()
    keep_offset: int = 0
    # The number of the output that justifies this edit, or 0 if that isn't known.
    cause: int = 0

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "kind": self.kind,
            "note": self.note,
            "by": "chi" if self.kind == STALE else "model",
            "staged_at": self.staged_at,
            "applied_at": self.applied_at,
        }
        if self.keep:
            data["keep"] = [list(span) for span in self.keep]
        if self.keep and self.keep_offset:
            data["keep_offset"] = self.keep_offset
        return data


OutputEdit = tuple[Output, Edit | None]


def edit_of(output: Output) -> Edit | None:
    """The output's stored edit, unless it is of a kind that chi doesn't know."""
    data = output.message.edits.get(output.id)
    if not (output.certain and isinstance(data, dict) and data.get("kind") in LAYERS):
        return None
    if data["kind"] == FORGET and not output.named:
        return None
    causes = output.message.chi.get(_CAUSES)
    return Edit(
        data["kind"],
        str(data.get("note") or ""),
        data.get("staged_at"),
        data.get("applied_at"),
        tuple(_spans(data.get("keep"))),
        _int_or_zero(data.get("keep_offset")),
        _int_or_zero(causes.get(output.id)) if isinstance(causes, dict) else 0,
    )


def has_staged(message: Message) -> bool:
    return any(isinstance(e, dict) and not e.get("applied_at") for e in message.edits.values())


def _int_or_zero(value: object) -> int:
    return value if isinstance(value, int) else 0


def _spans(value: object) -> Iterator[tuple[int, int]]:
    for span in value if isinstance(value, list) else ():
        if isinstance(span, list) and len(span) == 2 and all(isinstance(n, int) for n in span):
            yield span[0], span[1]


def edited(messages: Sequence[Message], changes: Iterable[OutputEdit]) -> dict[int, Message]:
    """Return the messages that `changes` touch, by index.

    An edit of None removes the stored one.
    """
    result: dict[int, Message] = {}
    for output, edit in changes:
        message = result.get(output.index, messages[output.index])
        edits = dict(message.edits)
        stored = message.chi.get(_CAUSES)
        causes = dict(stored) if isinstance(stored, dict) else {}
        causes.pop(output.id, None)
        if edit is None:
            edits.pop(output.id, None)
        else:
            # Keep any keys that a newer program put in the edit.
            edits[output.id] = {**edits.get(output.id, {}), **edit.to_json()}
            if edit.cause:
                causes[output.id] = edit.cause
        chi = {key: value for key, value in message.chi.items() if key != _CAUSES}
        if causes:
            chi[_CAUSES] = causes
        result[output.index] = replace(message, edits=edits, chi=chi)
    return result


def stub(output: Output, edit: Edit, *, tagged: bool, noted_at: str | None = None) -> str:
    """Write an edit's stub. `noted_at` is the id of an earlier output that shows the same note."""
    lead = f"[{output.call.name}] " + (tag(output) if tagged else "")
    if edit.kind == STALE:
        return lead + edit.note
    text = f"(forgotten with {noted_at}: see its note)" if noted_at else f"(forgotten) {edit.note}"
    if output.call.name != "read":
        text += f" [restore: {output.id}]"
    lines = lines_of(output) if edit.keep else []
    for first, last in edit.keep:
        kept = lines[max(first - edit.keep_offset - 1, 0) : max(last - edit.keep_offset, 0)]
        text += f"\nlines {first}-{last} kept:\n" + "\n".join(kept)
    return lead + text


def tag(output: Output) -> str:
    return f"[#{output.id}] " if output.named else ""


def lines_of(output: Output) -> list[str]:
    return output.body.removesuffix("\n").split("\n")
