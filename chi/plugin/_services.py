"""Resources that start on first use and stop when the worker leaves."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from chi.plugin._calling import OnLoop, accepted_args, call, waits

if TYPE_CHECKING:
    from chi.plugin._context import Context

Resource = TypeVar("Resource")
_STOP_SECONDS = 5


class Service(OnLoop, Generic[Resource]):
    """A lazily started resource, made by `@chi.service`."""

    def __init__(
        self, function: Callable[..., Any], context: Context, started: list[Service[Any]]
    ) -> None:
        super().__init__(context._loop)
        self._function = function
        self._context = context
        self._started = started
        self._starting = asyncio.Lock()
        self._generator: Any = None
        self._resource: Resource

    @property
    def running(self) -> bool:
        return self in self._started

    @waits
    async def get(self) -> Resource:
        """Return the resource, starting it if needed. A failed start is tried again next time."""
        async with self._starting:
            if not self.running:
                made = await call(self._function, *accepted_args(self._function, self._context))
                if inspect.isasyncgen(made):
                    self._generator, made = made, await anext(made)
                elif inspect.isgenerator(made):
                    self._generator, made = made, await call(next, made)
                self._resource = made
                self._started.append(self)
        return self._resource

    @waits
    async def stop(self) -> None:
        """Run the code after its `yield`. The next `get` starts it anew."""
        if not self.running:
            return
        self._started.remove(self)
        generator, self._generator = self._generator, None
        async with asyncio.timeout(_STOP_SECONDS):
            if inspect.isasyncgen(generator):
                await anext(generator, None)
            elif generator is not None:
                await call(next, generator, None)
