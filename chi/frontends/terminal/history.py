"""Connects prompt-toolkit's history to the file of typed lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from prompt_toolkit.history import History

from chi.client.view.typed import TypedHistory
from chi.config.load import Config
from chi.core.errors import StorageError


class PersistentHistory(History):
    def __init__(self, config: Config, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._typed = TypedHistory(config)
        self._warn: Callable[[str], None] | None = warn

    def load_history_strings(self) -> Iterator[str]:
        return self._typed.newest_first()

    def store_string(self, string: str) -> None:
        try:
            self._typed.add(string)
        except StorageError as error:
            if self._warn:
                self._warn(f"history is not being saved: {error}")
            self._warn = None
