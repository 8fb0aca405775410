"""Arranging chat messages so that the roles alternate, as strict chat templates demand."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from chi.models.types import ChatMessage
from chi.window.tokens import FRAME_SIZE, message_size

_GO_ON = ChatMessage("user", "Continue.")
_NOTED = ChatMessage("assistant", "Noted.", filler=True)
_ASIDE = "aside"
_BETWEEN_PARTS = "\n\n"


class Extent(NamedTuple):
    """A point in a dialogue, to which it can be rewound."""

    messages: int
    parts_of_last: int
    size: int


class Dialogue:
    """Messages with alternating roles.

    A message that hasn't changed stays the same object, so that it is encoded only once.
    """

    def __init__(self) -> None:
        self.size = 0
        # The parts of each message, and the messages that have been joined from their parts so far.
        self._parts: list[list[ChatMessage]] = []
        self._joined: list[ChatMessage] = []

    @property
    def last_role(self) -> str | None:
        return self._parts[-1][0].role if self._parts else None

    @property
    def extent(self) -> Extent:
        return Extent(len(self._parts), len(self._parts[-1]) if self._parts else 0, self.size)

    def messages(self) -> list[ChatMessage]:
        """Return the messages, ending with one that the model can answer."""
        self._joined += map(_join, self._parts[len(self._joined) :])
        return self._joined + ([_GO_ON] if self.last_role in (None, "assistant") else [])

    def add(self, message: ChatMessage) -> None:
        match self.last_role, message.role:
            case "user", "user":
                self._extend_last(message)
                return
            case "tool", "user":
                self.add(_NOTED)
            case None | "assistant", "assistant":
                self.add(_GO_ON)
        self._parts.append([message])
        self.size += message_size(message)

    def add_aside(self, text: str) -> None:
        """Add a side note before the user's prompt, or after a tool result.

        It never follows a prompt, because models answer whatever they read last.
        """
        if self.last_role in ("user", "tool"):
            self._extend_last(ChatMessage(_ASIDE, text))
        else:
            self.add(ChatMessage("user", text))

    def _extend_last(self, more: ChatMessage) -> None:
        del self._joined[len(self._parts) - 1 :]
        self._parts[-1].append(more)
        self.size += message_size(more) - FRAME_SIZE + len(_BETWEEN_PARTS)

    def rewind(self, to: Extent) -> None:
        self.size = to.size
        del self._parts[to.messages :], self._joined[to.messages :]
        if self._parts and len(self._parts[-1]) > to.parts_of_last:
            del self._parts[-1][to.parts_of_last :], self._joined[to.messages - 1 :]


def _join(parts: list[ChatMessage]) -> ChatMessage:
    if len(parts) == 1:
        return parts[0]
    asides_first = sorted(parts, key=lambda part: part.role != _ASIDE)
    ordered = asides_first if parts[0].role == "user" else parts
    text = _BETWEEN_PARTS.join(part.text for part in ordered if part.text)
    images = tuple(image for part in parts for image in part.images)
    return replace(parts[0], text=text, images=images)
