"""Decides whether a front end should replace a worker that has exited."""

from __future__ import annotations

import time

from chi.core.events import WorkerLeft

# After this many workers in a row exit this soon, no more are started automatically.
_SHORT_LIFE_SECONDS = 10
_MAX_SHORT_LIVES = 3


class Reconnection:
    def __init__(self) -> None:
        self._attached_at, self._short_lives = 0.0, 0

    def attached(self) -> None:
        self._attached_at = time.monotonic()

    def reset(self) -> None:
        """Forget earlier exits, because the user has asked for a worker."""
        self._short_lives = 0

    def is_due(self, left: WorkerLeft) -> bool:
        """Return whether to start a worker now. Call this once for each `WorkerLeft`."""
        if left.reason == "behind":
            return True
        was_short = time.monotonic() - self._attached_at < _SHORT_LIFE_SECONDS
        self._short_lives = self._short_lives + 1 if was_short else 0
        is_wanted = left.reason in ("gone", "error", "restart")
        return is_wanted and self._short_lives < _MAX_SHORT_LIVES
