"""A conversation's encoded form, kept between requests so that a step encodes only what is new."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from chi.models.types import ChatMessage


class EncodedHistory:
    def __init__(self) -> None:
        self._messages: list[ChatMessage] = []
        self._encoded: dict[str, tuple[int, bytearray]] = {}
        self.chars = 0
        self.call_ids: set[str | None] = set()

    @classmethod
    def of(cls, messages: Sequence[ChatMessage]) -> EncodedHistory:
        """Return the cache for `messages`, brought up to date.

        It is stored on the first message, and is rebuilt if an earlier message has changed.
        """
        history = messages[0].encoded.get(cls) if messages else None
        if history is None or list(messages[: len(history._messages)]) != history._messages:
            history = cls()
            if messages:
                messages[0].encoded[cls] = history
        for message in messages[len(history._messages) :]:
            history._messages.append(message)
            history.chars += len(message.text)
            history.call_ids.add(message.call_id)
        return history

    def settled(
        self, key: str, encode: Callable[[Sequence[ChatMessage]], bytes]
    ) -> tuple[bytearray, Sequence[ChatMessage]]:
        """Split the history before its last assistant message.

        Return the earlier part encoded and joined by commas, and the later messages as they are.
        """
        count, data = self._encoded.get(key) or (0, bytearray())
        later = range(len(self._messages) - 1, count, -1)
        end = next((at for at in later if self._messages[at].role == "assistant"), count)
        if end > count:
            data += (b"," if data else b"") + encode(self._messages[count:end])
            self._encoded[key] = end, data
        return data, self._messages[end:]
