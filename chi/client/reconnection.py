"""Whether a front end that follows a session replaces a worker that has left."""

from __future__ import annotations

import time

from chi.core.events import WorkerLeft

# Workers that leave this soon after starting, this many times running, are not replaced unasked.
_SHORT_LIFE_SECONDS = 10
_MOST_SHORT_LIVES = 3


class Reconnection:
    def __init__(self) -> None:
        self._attached_at, self._short_lives = 0.0, 0

    def attached(self) -> None:
        self._attached_at = time.monotonic()

    def reset(self) -> None:
        """The user has asked for a worker, so earlier deaths no longer count."""
        self._short_lives = 0

    def is_due(self, left: WorkerLeft) -> bool:
        """Ask once for each `WorkerLeft`. If not, the next message starts a worker."""
        if left.reason == "behind":
            return True
        was_short = time.monotonic() - self._attached_at < _SHORT_LIFE_SECONDS
        self._short_lives = self._short_lives + 1 if was_short else 0
        is_wanted = left.reason in ("gone", "error", "restart")
        return is_wanted and self._short_lives < _MOST_SHORT_LIVES
