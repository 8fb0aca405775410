"""How much of a model's window is left for history, corrected by the server's refusals."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from chi.core.errors import ModelError
from chi.models.types import ModelInfo, ToolSpec
from chi.window.tokens import FRAME_SIZE, TokenEstimator, size_of, tools_size

_MIN_RESERVE = 256
_MIN_REPLY_LENGTH = 64
# If a refused request had less history than this, it says nothing useful about the window.
_MIN_INFORMATIVE_TOKENS = 1000
_MIN_OUTPUT_CAP = 400


class Capacity:
    """The room in one model's window. Sizes are in bytes, as in `chi.window.tokens`."""

    def __init__(self, estimator: TokenEstimator) -> None:
        self.estimator = estimator
        self.tokens, self.source = 0, ""
        self.system_size = self.tools_size = 0
        self.tools: Sequence[ToolSpec] = ()
        # The refusals since a request was last accepted, and the estimates from before them.
        self.refusals = 0
        self._before_refusals: tuple[TokenEstimator, int | None] = estimator, None
        self._max_tokens = 0
        # A limit in tokens just below the smallest refused request that the estimates can't
        # explain.
        self._ceiling: int | None = None
        # Whether the last refusal stated the window, so that only the estimate can be wrong.
        self._window_stated = False

    def set_window(self, info: ModelInfo, max_tokens: int) -> None:
        """Take the window from `info`, unless a refusal has just stated a newer one."""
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
        """The tokens that are left for the history and the reply together."""
        return self.tokens - self.estimator.tokens(self.fixed_size)

    @property
    def reply_tokens(self) -> int:
        """The tokens kept free for the reply, and as a margin for an estimate that is too low."""
        wanted = max(_MIN_RESERVE, self.tokens // 8, self._max_tokens)
        return max(min(wanted, self.spare_tokens // 3), 0)

    @property
    def room(self) -> int:
        """The most bytes that the history may take."""
        limit = min(self.tokens - self.reply_tokens, self._ceiling or self.tokens)
        return self.estimator.size(limit) - self.fixed_size

    @property
    def output_cap(self) -> int:
        """The limit on one tool result, which is small enough for a few steps to fit at once."""
        return max(self.room // 4, _MIN_OUTPUT_CAP)

    def accepted(self, history_size: int, tokens: int | None, *, text_only: bool) -> None:
        self.refusals = 0
        self.estimator.learn(self.fixed_size + history_size, tokens or 0, text_only=text_only)
        if tokens and self._window_stated:
            self._ceiling = None

    def refused(self, history_size: int, error: ModelError, *, text_only: bool) -> None:
        if not self.refusals:
            self._before_refusals = copy(self.estimator), self._ceiling
        self.refusals += 1
        size = self.fixed_size + history_size
        self.estimator.learn(size, error.prompt_tokens or 0, text_only=text_only)
        self._window_stated = bool(error.window_tokens)
        if error.window_tokens:
            self.tokens, self.source = error.window_tokens, "server"
        explained = self._window_stated and history_size > self.room
        if not explained and self.estimator.tokens(history_size) >= _MIN_INFORMATIVE_TOKENS:
            self._ceiling = self.estimator.tokens(self.fixed_size + history_size * 3 // 4)

    def give_up(self) -> None:
        """Forget the turn's refusals if no smaller request got through, as they prove nothing."""
        if self.refusals:
            self.refusals, (self.estimator, self._ceiling) = 0, self._before_refusals

    def filled_by(self, tokens: int) -> bool:
        return tokens >= self.tokens - _MIN_REPLY_LENGTH

    def overflow_advice(self, history_size: int) -> str:
        """Return advice for a request that is refused when there is nothing left to compact."""
        tokens = self.estimator.tokens
        return (
            f"about {tokens(self.fixed_size):,} tokens are the system prompt and tools, "
            f"and the other {tokens(history_size):,} can't be cut further: give the "
            "server a larger window, or use chi rlm for a large input"
        )

    def check_message(self, message_size: int) -> None:
        """Refuse a message that wouldn't fit even if it were the whole history."""
        tokens = self.estimator.tokens
        # Let a short message through. It isn't the cause, and may fit, since these sizes are
        # estimates.
        if tokens(message_size) <= max(self.spare_tokens - _MIN_REPLY_LENGTH, self.tokens // 8):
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
