"""Noticing files that other programs drop, without polling where the system allows."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.core.errors import StorageError
from chi.core.files import make_dir

_SLOW_SCAN_SECONDS = 1


class Watcher:
    """Watches folders.

    Nothing is watched until `start`, as loading watchdog would delay an answer.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._wanted: list[tuple[Path, Callable[[], None]]] = []
        self._due: set[Callable[[], None]] = set()
        self._observer: Any = None
        self._closed = False

    def watch(self, folder: Path, changed: Callable[[], None]) -> None:
        self._wanted.append((folder, changed))
        if self._observer:
            self._begin(folder, changed)

    def start(self) -> None:
        if self._observer or self._closed:
            return
        from watchdog.observers import Observer

        self._observer = Observer()
        with suppress(OSError):
            self._observer.start()
        for folder, changed in self._wanted:
            self._begin(folder, changed)

    def close(self) -> None:
        self._closed = True
        if self._observer:
            self._observer.stop()

    def _begin(self, folder: Path, changed: Callable[[], None]) -> None:
        from watchdog import events

        # Without this filter, each listing of the folder would wake three threads.
        changes: list[type[events.FileSystemEvent]] = [
            events.FileCreatedEvent,
            events.FileModifiedEvent,
            events.FileMovedEvent,
            events.FileDeletedEvent,
        ]

        def notice(event: events.FileSystemEvent) -> None:
            name = os.path.basename(os.fsdecode(event.dest_path or event.src_path))
            if not name.startswith("."):
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(self._soon, changed)

        class Handler(events.FileSystemEventHandler):
            on_any_event = staticmethod(notice)

        try:
            if not self._observer.is_alive():
                raise OSError("no observer")
            self._observer.schedule(Handler(), str(make_dir(folder)), event_filter=changes)
        except (OSError, StorageError):
            self._scan_slowly(changed)
        else:
            self._soon(changed)  # Catch any file that arrived before the watch began.

    def _soon(self, changed: Callable[[], None]) -> None:
        """Schedule `changed`, calling it only once for a burst of changes."""

        def call() -> None:
            self._due.discard(changed)
            if not self._closed:
                changed()

        if changed not in self._due:
            self._due.add(changed)
            self._loop.call_soon(call)

    def _scan_slowly(self, changed: Callable[[], None]) -> None:
        if not self._closed:
            self._soon(changed)
            self._loop.call_later(_SLOW_SCAN_SECONDS, self._scan_slowly, changed)
