"""How much of a model's window is left for history, and what a server's refusals teach about it."""

from __future__ import annotations

from copy import copy

from chi.context.tokens import Gauge
from chi.core.errors import ModelError
from chi.models.types import ModelInfo

_LEAST_REPLY_TOKENS = 256
# A refusal of less history than this says nothing useful about the window.
_TELLING_HISTORY_TOKENS = 1000
_SMALLEST_OUTPUT_CAP = 400


class Capacity:
    """For one model on one server. Sizes are as in `chi.context.tokens`."""

    def __init__(self, info: ModelInfo, gauge: Gauge) -> None:
        self.info, self.gauge = info, gauge
        self.tokens, self.source = info.window_tokens, info.window_source
        # The system prompt and the tools.
        self.fixed_size = 0
        # `default.max_tokens`; 0 if it isn't set.
        self.max_tokens = 0
        # Below the smallest request that was refused without a stated window.
        self._ceiling: int | None = None
        # Refusals since a request was last accepted, and what was believed before them.
        self.refusals = 0
        self._believed: tuple[Gauge, int | None] = gauge, None

    @property
    def spare_tokens(self) -> int:
        """For the history and the reply together."""
        return self.tokens - self.gauge.tokens(self.fixed_size)

    @property
    def reply_tokens(self) -> int:
        """Kept free for the reply, and for an estimate that is too low."""
        wanted = max(_LEAST_REPLY_TOKENS, self.tokens // 8, self.max_tokens)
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

    def refused(self, history_size: int, error: ModelError, *, text_only: bool) -> None:
        if not self.refusals:
            self._believed = copy(self.gauge), self._ceiling
        self.refusals += 1
        size = self.fixed_size + history_size
        self.gauge.learn(size, error.prompt_tokens or 0, text_only=text_only)
        if error.window_tokens:
            self.tokens, self.source = error.window_tokens, "the server's overflow error"
        elif self.gauge.tokens(history_size) >= _TELLING_HISTORY_TOKENS:
            self._ceiling = self.gauge.tokens(self.fixed_size + history_size * 3 // 4)

    def give_up(self) -> None:
        """If no smaller request was accepted, the next turn's is not like the refused one."""
        if self.refusals:
            self.refusals, (self.gauge, self._ceiling) = 0, self._believed

    def too_large(self, message_size: int) -> ModelError:
        """For a message that wouldn't fit even if it were the whole history."""
        tokens = self.gauge.tokens
        return ModelError(
            f"the message is too large for this model: about {tokens(message_size):,} tokens "
            f"({message_size:,} bytes), and the window of {self.tokens:,} tokens ({self.source}) "
            f"has room for about {max(self.spare_tokens, 0):,} after the system prompt and tools. "
            'Send less, or put it in a file and ask with: chi rlm "QUESTION" FILE',
            "bad_request",
            overflow=True,
            window_tokens=self.tokens,
            prompt_tokens=tokens(self.fixed_size + message_size),
        )
