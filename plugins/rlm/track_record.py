"""Records which models have succeeded in code mode, and which have failed."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from chi.plugin import ChiError
from chi.plugin.helpers import read_json_object, write_json

# A failure is forgotten after this long, because the model behind a name may be replaced.
_FAILURE_SECONDS = 30 * 86_400


class TrackRecord:
    """This is only a cache. Losing it costs one more try."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "code-mode.json"

    def can_code(self, model: str) -> bool | None:
        """Whether the model can work in code mode, or None if that isn't known yet."""
        match read_json_object(self._path).get(model):
            case {"answered": True}:
                return True
            case {"at": float(at)} if time.time() - at < _FAILURE_SECONDS:
                return False
        return None

    def note(self, model: str, answered: bool) -> None:
        """Record an outcome. A failure doesn't override an earlier success."""
        known = self.can_code(model)
        if known is not True and known != answered:
            seen = {model: {"answered": answered, "at": time.time()}}
            with suppress(ChiError):
                write_json(self._path, read_json_object(self._path) | seen)
