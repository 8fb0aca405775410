"""How much of a model's window is left for history, and what a server's refusals teach about it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from chi.core.errors import ModelError
from chi.models.types import ModelInfo, ToolSpec
from chi.window.tokens import FRAME_SIZE, Gauge, size_of, tools_size

_LEAST_RESERVE = 256
_SHORTEST_REPLY = 64
# A refusal of less history than this says nothing useful about the window.
_TELLING_HISTORY_TOKENS = 1000
_SMALLEST_OUTPUT_CAP = 400


class Capacity:
    """For one model on one server. Sizes are as in `chi.window.tokens`."""

    def __init__(self, gauge: Gauge) -> None:
        self.gauge = gauge
        self.tokens, self.source = 0, ""
        self.system_size = self.tools_size = 0
        self.tools: Sequence[ToolSpec] = ()
        # Refusals since a request was last accepted, and what was believed before them.
        self.refusals = 0
        self._believed: tuple[Gauge, int | None] = gauge, None
        self._max_tokens = 0
        # Below the smallest refused request that the window and the estimate don't account for.
        self._ceiling: int | None = None
        # Whether the last refusal stated the window, so that only the estimate can be wrong.
        self._window_stated = False

    def set_window(self, info: ModelInfo, max_tokens: int) -> None:
        """After a refusal, `info` is older than the window that the refusal stated."""
        self._max_tokens = max_tokens
        if not self.refusals:
            self._ceiling = self._ceiling if info.window_tokens == self.tokens else None
            self.tokens, self.source = info.window_tokens, info.window_source

    def set_system(self, text: str) -> None:
        self.system_size = FRAME_SIZE + size_of(text)

    def set_tools(self, tools: Sequence[ToolSpec]) -> None:
        if tools is not self.tools:
            self.tools, self.tools_size = tools, tools_size(tools)

    @property
    def fixed_size(self) -> int:
        return self.system_size + self.tools_size

    @property
    def spare_tokens(self) -> int:
        """For the history and the reply together."""
        return self.tokens - self.gauge.tokens(self.fixed_size)

    @property
    def reply_tokens(self) -> int:
        """Kept free for the reply, and for an estimate that is too low."""
        wanted = max(_LEAST_RESERVE, self.tokens // 8, self._max_tokens)
        return max(min(wanted, self.spare_tokens // 3), 0)

    @property
    def room(self) -> int:
        """The size that history may have."""
        limit = min(self.tokens - self.reply_tokens, self._ceiling or self.tokens)
        return self.gauge.size(limit) - self.fixed_size

    @property
    def output_cap(self) -> int:
        """Small enough that a few steps fit at once."""
        return max(self.room // 4, _SMALLEST_OUTPUT_CAP)

    def accepted(self, history_size: int, tokens: int | None, *, text_only: bool) -> None:
        self.refusals = 0
        self.gauge.learn(self.fixed_size + history_size, tokens or 0, text_only=text_only)
        if tokens and self._window_stated:
            self._ceiling = None

    def refused(self, history_size: int, error: ModelError, *, text_only: bool) -> None:
        if not self.refusals:
            self._believed = copy(self.gauge), self._ceiling
        self.refusals += 1
        size = self.fixed_size + history_size
        self.gauge.learn(size, error.prompt_tokens or 0, text_only=text_only)
        self._window_stated = bool(error.window_tokens)
        if error.window_tokens:
            self.tokens, self.source = error.window_tokens, "server"
        explained = self._window_stated and history_size > self.room
        if not explained and self.gauge.tokens(history_size) >= _TELLING_HISTORY_TOKENS:
            self._ceiling = self.gauge.tokens(self.fixed_size + history_size * 3 // 4)

    def give_up(self) -> None:
        """If no smaller request was accepted, the next turn's is not like the refused one."""
        if self.refusals:
            self.refusals, (self.gauge, self._ceiling) = 0, self._believed

    def filled_by(self, tokens: int) -> bool:
        return tokens >= self.tokens - _SHORTEST_REPLY

    def dead_end(self, history_size: int) -> str:
        """What to tell someone whose request is refused with nothing left to compact."""
        return (
            f"about {self.gauge.tokens(self.fixed_size):,} tokens are the system prompt and tools, "
            f"and the other {self.gauge.tokens(history_size):,} can't be cut further: give the "
            "server a larger window, or use chi rlm for a large input"
        )

    def check_message(self, message_size: int) -> None:
        """Refuse a message that wouldn't fit even if it were the whole history."""
        tokens = self.gauge.tokens
        # A short message isn't to blame, and may yet fit: the sizes are estimates.
        if tokens(message_size) <= max(self.spare_tokens - _SHORTEST_REPLY, self.tokens // 8):
            return
        raise ModelError(
            f"the message is too large for this model: about {tokens(message_size):,} tokens "
            f"({message_size:,} bytes), and the window of {self.tokens:,} tokens ({self.source}) "
            f"has room for about {max(self.spare_tokens, 0):,} after the system prompt and tools. "
            'Send less, or put it in a file and ask with: chi rlm -m "QUESTION" FILE',
            "bad_request",
            overflow=True,
            window_tokens=self.tokens,
            prompt_tokens=tokens(self.fixed_size + message_size),
        )
