"""Sizes, and how many tokens they come to.

A size counts UTF-8 bytes: the same as characters for ASCII, and closer to the truth for scripts
that take a token or more per character.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

from chi.core.text import estimate_tokens
from chi.models.types import ChatMessage, ToolSpec

# What a chat template adds around each message, call and tool.
FRAME_SIZE = 16
IMAGE_SIZE = 4000
# No tokenizer falls outside this range. A count that does is of a cut prompt, or is made up.
_PLAUSIBLE_CHARS_PER_TOKEN = (1.0, 8.0)


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def message_size(message: ChatMessage) -> int:
    size = FRAME_SIZE + size_of(message.text) + IMAGE_SIZE * len(message.images)
    for call in message.calls:
        size += 2 * FRAME_SIZE + len(call.name) + _json_size(call.arguments)
    return size + (_json_size(message.provider_data) if message.provider_data else 0)


def tools_size(tools: Sequence[ToolSpec]) -> int:
    return sum(
        5 * FRAME_SIZE + len(tool.name) + size_of(tool.description) + _json_size(tool.parameters)
        for tool in tools
    )


def _json_size(value: object) -> int:
    return size_of(json.dumps(value, ensure_ascii=False, default=str))


def clip(text: str, size: int, hint: str = "") -> str:
    """Shorten `text` to about `size`, keeping both ends around a note of what is missing."""
    if size_of(text) <= size:
        return text
    data = text.encode(errors="replace")
    room = max(size - len(hint) - 40, 0)
    head = data[: room * 2 // 3].decode(errors="ignore")
    tail = data[len(data) - room // 3 :].decode(errors="ignore")
    return f"{head}\n[{len(text) - len(head) - len(tail)} characters left out{hint}]\n{tail}"


def fair_limit(sizes: Sequence[int], total: int) -> int:
    """Return the highest limit on each size that brings the sum of `sizes` down to `total`."""
    for below, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - below)
        if size > share:
            return share
        total -= size
    return max(sizes, default=0)


class TokenEstimator:
    """Estimates tokens from sizes, and learns the rate from what the server counts."""

    def __init__(self, chars_per_token: float) -> None:
        self.chars_per_token = chars_per_token
        self.learnt = False
        # The size of the last request that the server counted, and its count.
        self._counted: tuple[int, int] | None = None

    @property
    def has_count(self) -> bool:
        return self._counted is not None

    def tokens(self, size: int) -> int:
        return estimate_tokens(size, self.chars_per_token)

    def size(self, tokens: float) -> int:
        return int(tokens * self.chars_per_token)

    def used(self, size: int) -> int:
        """Return the server's last token count, plus an estimate of what has been added since."""
        if self._counted is None:
            return self.tokens(size)
        counted_size, count = self._counted
        if size < counted_size:
            return math.ceil(count * size / counted_size)
        return count + self.tokens(size - counted_size)

    def learn(self, size: int, count: int, *, text_only: bool = True) -> None:
        """Record the server's count. The rate is learnt only from requests without images."""
        if size <= 0 or count <= 0:
            return
        self._counted = size, count
        if text_only:
            self.assume(size / count)

    def assume(self, chars_per_token: float) -> None:
        least, most = _PLAUSIBLE_CHARS_PER_TOKEN
        if least <= chars_per_token <= most:
            self.chars_per_token, self.learnt = chars_per_token, True
