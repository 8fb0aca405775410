"""Running the host's plan as steps of the turn, so that guardrails, hooks and undo see each call.

The plan is a coroutine. Each time that it has calls or an answer, it hands them to the turn loop
as that step's reply, and sleeps until the loop comes back for the next.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from chi.core.errors import ChiError
from chi.core.ids import new_id
from chi.core.messages import ToolCall
from chi.core.text import one_line
from chi.engine.tool import Arguments, ToolResult
from chi.models.types import Reply


class GiveUpError(ChiError):
    """The request can't be carried out. The turn fails, with this as its reason."""


class Steps:
    def __init__(self, plan: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._plan = plan
        self._task: asyncio.Task[None] | None = None
        self._reply: asyncio.Future[Reply | None] = asyncio.Future()
        self._resumed = asyncio.Event()
        # By the id of the call.
        self.results: dict[str, ToolResult] = {}

    async def next_reply(self) -> Reply | None:
        """For the turn loop. None leaves the step to the model."""
        self._reply = asyncio.Future()
        self._resumed.set()
        self._task = self._task or asyncio.create_task(self._plan())
        await asyncio.wait((self._task, self._reply), return_when=asyncio.FIRST_COMPLETED)
        return self._reply.result() if self._reply.done() else self._task.result()

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def take(self, reply: Reply | None) -> None:
        """Make this the step's reply. Returns only if the turn goes on."""
        self._resumed.clear()
        self._reply.set_result(reply)
        await self._resumed.wait()

    async def calls(self, calls: Sequence[tuple[str, Arguments]]) -> list[ToolResult]:
        made = tuple(ToolCall(f"call_{new_id()[:8]}", *call) for call in calls)
        await self.take(Reply(calls=made))
        return [self.results.pop(call.id) for call in made]

    async def call(self, name: str, **arguments: Any) -> ToolResult:
        """Gives up if the call fails or is refused. A command may exit with any code."""
        (result,) = await self.calls([(name, arguments)])
        if result.status != "ok":
            raise GiveUpError(one_line(result.text.removeprefix("Error: "), 300))
        return result
