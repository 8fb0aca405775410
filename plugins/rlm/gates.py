"""How many leaves and children run at once.

A batch takes no slot, and each depth has its own gate for children. So whoever holds a slot
waits only for gates further down, and nothing can deadlock.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from .settings import Settings


class FairSemaphore:
    """A first-come, first-served semaphore whose limit may change at any time."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._held = 0
        self._queue: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self.admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._held -= 1
        self.admit()

    def admit(self) -> None:
        limit = self._limit()
        while self._queue and self._held < limit:
            if not (turn := self._queue.popleft()).cancelled():
                self._held += 1
                turn.set_result(None)


class Gates:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._gates: dict[tuple[int | None, str | None], FairSemaphore] = {}

    @asynccontextmanager
    async def slot(self, host: str, child_depth: int | None = None) -> AsyncIterator[None]:
        """Hold a slot for a leaf or a child.

        The host's slot comes first, so it blocks no other host.
        """
        async with self._gate(child_depth, host), self._gate(child_depth, None):
            yield

    def admit(self) -> None:
        """Let waiting calls see a limit that was raised."""
        for gate in self._gates.values():
            gate.admit()

    def _gate(self, depth: int | None, host: str | None) -> FairSemaphore:
        def limit() -> int:
            now = self._settings()
            width = now.max_concurrent_subcalls if depth is None else now.max_concurrent_children
            return min(width, now.provider_max_concurrent.get(host or "", width))

        if (depth, host) not in self._gates:
            self._gates[depth, host] = FairSemaphore(limit)
        return self._gates[depth, host]
