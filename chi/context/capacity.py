"""How much of a model's window is left for history, and what a server's refusals teach about it."""

from __future__ import annotations

from chi.context.tokens import Gauge
from chi.core.errors import ModelError
from chi.models.types import ModelInfo

_REPLY_TOKENS = (256, 8192)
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

    @property
    def spare_tokens(self) -> int:
        """For the history and the reply together."""
        return self.tokens - self.gauge.tokens(self.fixed_size)

    @property
    def reply_tokens(self) -> int:
        """Kept free for the reply, and for an estimate that is too low."""
        least, most = _REPLY_TOKENS
        wanted = max(least, min(self.tokens // 8, most), self.max_tokens)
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

    def learn_from(self, error: ModelError, history_size: int, *, text_only: bool) -> None:
        """The server refused a request as too large."""
        size = self.fixed_size + history_size
        if error.prompt_tokens:
            self.gauge.learn(size, error.prompt_tokens, text_only=text_only)
        if error.window_tokens:
            self.tokens, self.source = error.window_tokens, "the server's overflow error"
        elif self.gauge.tokens(history_size) >= _TELLING_HISTORY_TOKENS:
            self._ceiling = self.gauge.tokens(self.fixed_size + history_size * 3 // 4)

    def refusal(self, message_size: int) -> ModelError:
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
