"""One turn from start to saved outcome."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from chi.core.errors import ChiError, ModelError, StorageError, describe
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeTurn, TurnEnding, TurnSaved
from chi.engine.turn import Turn
from chi.sessions.turns import TurnResult
from chi.worker.closing import TurnCloser
from chi.worker.intake import Intake
from chi.worker.startup import check_folder
from chi.worker.tally import Tally

Value = TypeVar("Value")

_UNINTERRUPTED_STEPS = 1000


class RunningTurn:
    def __init__(self, agent: Agent, intake: Intake, closer: TurnCloser, *, human: bool) -> None:
        self.id = intake.turn_id
        self._agent, self._intake, self._closer, self._human = agent, intake, closer, human
        self._started = time.monotonic()
        self._work: asyncio.Task[Any] | None = None
        self._canceled: TurnResult | None = None
        limit = agent.runtime.config.integer("turn.max_iterations")
        if intake.first and intake.first.no_interrupt:
            limit = max(limit, _UNINTERRUPTED_STEPS)
        self._turn = Turn(agent, intake, limit)

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        if self._canceled is None:
            self._canceled = TurnResult("canceled", cancel_reason=reason, stopped_by=stopped_by)
            if self._work:
                self._work.cancel()

    def cut(self, reason: str) -> None:
        self._turn.generation.cut(reason or "it was cut short")

    async def run(self) -> None:
        """Run the turn, and record how it ended.

        The only error that this raises is a failure to save.
        """
        intake, notify = self._intake, self._agent.notify
        result = await self._tallied_result()
        roll_back = self._closer.rolls_back(intake, result)
        ending = TurnEnding(self.id, result.status, roll_back)
        with suppress(asyncio.CancelledError):
            await self._cancellable(notify(ending))
        result = replace(result, work=ending.work)
        outcome = self._closer.close(intake, result, roll_back, time.monotonic() - self._started)
        await notify(TurnSaved(self.id, intake.origin, self._human, roll_back, outcome))

    async def _tallied_result(self) -> TurnResult:
        tally, subscribers = Tally(), self._closer.clients.subscribers
        subscribers.append(tally.hear)
        try:
            return replace(await self._result(), usage=tally.usage, denied=tally.denied)
        finally:
            subscribers.remove(tally.hear)

    async def _result(self) -> TurnResult:
        if self._canceled:
            return self._canceled
        try:
            return await self._cancellable(self._converse())
        except asyncio.CancelledError:
            return self._canceled or TurnResult("canceled", cancel_reason="manual")
        except StorageError:
            raise
        except ModelError as error:
            return TurnResult(
                "failed",
                reason=str(error),
                error_kind=error.kind,
                retryable=error.retryable,
                overflow=error.overflow,
            )
        except Exception as error:
            if not isinstance(error, ChiError):
                self._agent.runtime.bus.log("error", "the turn raised", error)
            return TurnResult("failed", reason=describe(error))

    async def _cancellable(self, work: Coroutine[Any, Any, Value]) -> Value:
        self._work = task = asyncio.create_task(work)
        return await task

    async def _converse(self) -> TurnResult:
        agent, intake, first = self._agent, self._intake, self._intake.first
        agent.window.begin_turn()
        check_folder(agent.runtime)
        prompt, has_images = (first.prompt, bool(first.images)) if first else ("", False)
        await agent.hooks.fire(BeforeTurn(prompt, intake.origin, has_images, intake.schema))
        return await self._turn.run()
