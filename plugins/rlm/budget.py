"""A run's token budget, which first warns, then restarts the history, then asks for the answer."""

from __future__ import annotations

from typing import Literal

from .settings import Settings

_LEAF_PASSES, _LEAF_FLOOR = 8, 2_000_000


def leaf_allowance(settings: Settings, context_tokens: int) -> int | None:
    """Return the leaves' token allowance. It grows with the context, which they have to read."""
    if not settings.enable_token_budget:
        return None
    return settings.budget_leaf_tokens or max(_LEAF_FLOOR, _LEAF_PASSES * context_tokens)


class Budget:
    """Counts the tokens of the turns of a run and of its children."""

    def __init__(self, settings: Settings, window: int) -> None:
        share = max(settings.budget_floor, int(settings.budget_share * window))
        self.cap = min(share, settings.budget_task_cap)
        self._settings = settings
        self._continuations = 0
        self._spent_before = 0
        self._warned = False

    def review(self, spent: int) -> Literal["go", "warn", "continue", "finalize"]:
        used = spent - self._spent_before
        if not self._settings.enable_token_budget:
            return "go"
        if used >= self.cap:
            if self._continuations >= self._settings.budget_max_continuations:
                return "finalize"
            self._continuations += 1
            self._spent_before, self._warned = spent, False
            return "continue"
        if used >= self.cap * self._settings.budget_soft_frac and not self._warned:
            self._warned = True
            return "warn"
        return "go"
