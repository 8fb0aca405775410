"""Which models have been seen to answer in code mode, and which to get nowhere in it."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from chi.plugin import ChiError
from chi.plugin.helpers import read_json_object, write_json

# The model behind a name may be replaced, so a failure is not held against it for ever.
_FAILURE_SECONDS = 30 * 86_400


class TrackRecord:
    """It is a cache: losing it costs one more try."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "code-mode.json"

    def can_code(self, model: str) -> bool | None:
        """None if that hasn't been seen yet."""
        match read_json_object(self._path).get(model):
            case {"answered": True}:
                return True
            case {"at": float(at)} if time.time() - at < _FAILURE_SECONDS:
                return False
        return None

    def note(self, model: str, answered: bool) -> None:
        """A model that has answered before is not marked down for one failure."""
        known = self.can_code(model)
        if known is not True and known != answered:
            seen = {model: {"answered": answered, "at": time.time()}}
            with suppress(ChiError):
                write_json(self._path, read_json_object(self._path) | seen)
