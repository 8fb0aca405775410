"""Queues the frames that go to browsers and scripts."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

Json = dict[str, Any]

PING_SECONDS = 15
_MAX_BEHIND = 256


class Listener:
    """One client's queue. If it falls far behind it is closed, and the client reconnects."""

    def __init__(self, room: int = _MAX_BEHIND) -> None:
        self._frames: asyncio.Queue[Json | None] = asyncio.Queue()
        self._room, self._closed = room, False

    def tell(self, frame: Json) -> None:
        if self._frames.qsize() >= self._room:
            self.close()
        elif not self._closed:
            self._frames.put_nowait(frame)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._frames.put_nowait(None)

    async def frames(self) -> AsyncIterator[Json]:
        """Yield the queued frames, and a `ping` after each silence."""
        while True:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    frame = await self._frames.get()
            except TimeoutError:
                frame = {"type": "ping"}
            if frame is None:
                return
            yield frame
