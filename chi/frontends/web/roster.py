"""The list of sessions, scanned each second while anyone listens."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.threads import in_thread
from chi.core.version import VERSION
from chi.frontends.web.listeners import Json, Listener
from chi.frontends.web.stores.summaries import Summaries

_SCAN_SECONDS = 1


def installed_version() -> str:
    """Return the version on disk, which differs from the running one after an upgrade."""
    with suppress(OSError):
        text = (paths.package_dir() / "core" / "version.py").read_text()
        if found := re.search(r'VERSION = "(.+)"', text):
            return found[1]
    return VERSION


class Roster:
    def __init__(self) -> None:
        self.summaries = Summaries()
        self._sessions: dict[str, Json] = {}
        self._installed = installed_version()
        self.listeners: set[Listener] = set()
        self._scanning = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    async def sessions(self, *, recent_will_do: bool = False) -> dict[str, Json]:
        if recent_will_do and self.listeners and self._sessions:
            return self._sessions
        async with self._scanning:
            before, self._sessions = self._sessions, await in_thread(self.summaries.current)
            changed = [one for id, one in self._sessions.items() if before.get(id) is not one]
            gone = [one for id, one in before.items() if id not in self._sessions]
            installed, self._installed = self._installed, installed_version()
            if changed or gone or installed != self._installed:
                frame = {"changed": changed, "gone": gone, "installed": self._installed}
                for listener in self.listeners:
                    listener.tell({"type": "list", **frame})
            return self._sessions

    @contextmanager
    def telling(self, listener: Listener) -> Iterator[None]:
        self.listeners.add(listener)
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self.listeners.discard(listener)

    async def _watch(self) -> None:
        while self.listeners:
            await asyncio.sleep(_SCAN_SECONDS)
            with suppress(ChiError):  # A request for the list reports the error.
                await self.sessions()

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()
