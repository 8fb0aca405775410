"""One turn from start to saved outcome."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from chi.config.secrets import mask
from chi.core.errors import ChiError, ModelError, StorageError, describe
from chi.core.events import InputMerged, TurnEnded, TurnStarted
from chi.core.ids import new_id
from chi.core.messages import SYSTEM, USER, ImageRef, Message
from chi.core.questions import Question
from chi.engine.hooks import AfterTurn, BeforeTurn, TurnEnding
from chi.engine.turn import Turn
from chi.sessions import outcomes
from chi.sessions.inbox import Input
from chi.sessions.turns import Ending, close_turn, finished_steps, merge_input, open_turn
from chi.window.window import Window
from chi.worker.questions import step_limit_question
from chi.worker.startup import check_folder

if TYPE_CHECKING:
    from chi.worker.worker import Worker

Result = TypeVar("Result")

_UNINTERRUPTED_STEPS = 1000


class RunningTurn:
    """`first` is None for a turn that continues past the step limit."""

    def __init__(
        self, worker: Worker, first: Input | None, schema: Any, *, human: bool = False
    ) -> None:
        self.id = new_id()
        self._worker, self._session = worker, worker.session
        self._first = first
        self._inputs = [first] if first else []
        self._human = first.human if first else human
        self._origin = first.origin if first else "client"
        self._started = time.monotonic()
        self._work: asyncio.Task[Any] | None = None
        self._canceled: Ending | None = None
        limit = worker.config.integer("turn.max_iterations")
        if first and first.no_interrupt:
            limit = max(limit, _UNINTERRUPTED_STEPS)
        self._turn = Turn(worker, self, limit, schema)

    def open(self) -> None:
        first, worker = self._first, self._worker
        prompt, input_id = (self._message(first, opens=True), first.id) if first else (None, None)
        open_turn(self._session, self.id, self._origin, prompt, input_id)
        if first:
            self._taken(first)
        text = prompt.content if prompt else ""
        worker.emit(TurnStarted(self.id, text, self._origin, input_id))

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        if self._canceled is None:
            self._canceled = Ending("canceled", cancel_reason=reason, stopped_by=stopped_by)
            if self._work:
                self._work.cancel()

    def cut(self, reason: str) -> None:
        if self._turn.generation:
            self._turn.generation.cut(reason or "it was cut short")

    def _mergeable(self) -> list[Input]:
        """A message with images, and all after it, waits for a turn of its own."""
        waiting = []
        for message in self._worker.mailbox.inputs():
            if message.images or self._worker.is_command(message):
                break
            if not message.needs_own_turn:
                waiting.append(message)
        return waiting

    def input_waits(self) -> bool:
        return bool(self._mergeable())

    def steers_wait(self) -> bool:
        return bool(self._worker.steers)

    def merge(self, *, inputs: bool) -> None:
        worker = self._worker
        while worker.steers:
            steer = worker.steers.pop(0)
            self._session.append(steer)
            worker.emit(InputMerged(steer.content, steer.source))
        for arrival in self._mergeable() if inputs else ():
            message = self._message(arrival, opens=False)
            merge_input(self._session, message, arrival.id)
            self._inputs.append(arrival)
            self._taken(arrival)
            worker.emit(InputMerged(message.content, message.source, arrival.id))

    def _taken(self, message: Input) -> None:
        self._worker.mailbox.remove(message)
        if self._session.sidecar.returned.exists():
            from chi.sessions.returned import forget

            forget(self._session.sidecar, self._masked(message))
        if message.human:
            self._session.sidecar.set_archived(False)

    def _masked(self, message: Input) -> Input:
        return replace(message, prompt=mask(message.prompt, self._worker.config))

    def _message(self, message: Input, *, opens: bool) -> Message:
        text = mask(message.prompt, self._worker.config)
        images = tuple(ImageRef.from_json(image) for image in message.images)
        source = message.source or ("chi_send" if message.client_id == "cli:send" else None)
        if not opens:
            return Message(USER, text, kind="input", source=source)
        if message.origin == "reminder":
            return Message(SYSTEM, text, turn_id=self.id)
        if message.origin in ("client", "delegate"):
            return Message(USER, text, turn_id=self.id, images=images)
        return Message(USER, text, "input", source, self.id, extra={"turn_start": True})

    async def run(self) -> None:
        """Only a failure to save escapes."""
        worker = self._worker
        ending = await self._ending()
        roll_back = self._rolls_back(ending)
        with suppress(asyncio.CancelledError):
            await self._cancellable(worker.notify(TurnEnding(self.id, ending.status, roll_back)))
        outcome = self._close(ending, roll_back)
        await worker.notify(AfterTurn(self.id, self._origin, self._human, roll_back, outcome))

    async def _ending(self) -> Ending:
        if self._canceled:
            return self._canceled
        try:
            return await self._cancellable(self._converse())
        except asyncio.CancelledError:
            return self._canceled or Ending("canceled", cancel_reason="manual")
        except StorageError:
            raise
        except ModelError as error:
            return Ending(
                "failed",
                reason=mask(str(error), self._worker.config),
                error_kind=error.kind,
                retryable=error.retryable,
                overflow=error.overflow,
            )
        except Exception as error:
            if not isinstance(error, ChiError):
                self._worker.log("error", "the turn raised", error)
            return Ending("failed", reason=mask(describe(error), self._worker.config))

    async def _cancellable(self, work: Coroutine[Any, Any, Result]) -> Result:
        self._work = task = asyncio.create_task(work)
        return await task

    async def _converse(self) -> Ending:
        first = self._first
        self._worker.part(Window).begin_turn()
        check_folder(self._worker)
        await self._worker.hooks.fire(BeforeTurn(first.prompt if first else "", self._origin))
        return await self._turn.run(has_images=bool(first and first.images))

    def _rolls_back(self, ending: Ending) -> bool:
        if self._first is None:
            return ending.status == "canceled" and not self._worker.leaving
        if ending.status != "failed" or self._origin == "reminder" or not self._worker.interactive:
            return False
        return ending.overflow or not finished_steps(self._session.record)

    def _close(self, ending: Ending, roll_back: bool) -> Mapping[str, Any]:
        worker, session = self._worker, self._session
        steps = 0 if roll_back else finished_steps(session.record)
        returned = [
            one for one in self._inputs if roll_back and one.origin in ("client", "delegate")
        ]
        if returned:
            from chi.sessions.returned import keep

            keep(session.sidecar, [self._masked(one) for one in returned])
        question: Question | None = None
        if ending.limit and worker.interactive and not worker.questions.open:
            question = step_limit_question(ending.limit, session.record.last_prompt or "")
        with session.saving():
            receipt = close_turn(session, ending, roll_back=roll_back)
            worker.part(Window).end_turn(ending.status == "answered")
            if still_open := question or worker.questions.open:
                session.update(pending_question=still_open.to_json())
        worker.steers.clear()
        worker.turn = None
        worker.emit(
            TurnEnded(
                self.id,
                ending.status,
                round(time.monotonic() - self._started, 3),
                ending.text,
                ending.reason,
                ending.error_kind,
                ending.cancel_reason,
                ending.stopped_by,
                steps,
                [one.prompt for one in returned],
            )
        )
        outcome = outcomes.of_receipt(session.sidecar, receipt, ending.text)
        if question:
            worker.questions.pose(question, worker.scheduler.answer_step_limit)
            outcome = outcomes.of_question(session.id, question)
        elif worker.leaving == "stopped" and ending.status == "canceled":
            outcome = outcomes.stopped(session.id)
        worker.audience.tell(outcome, [one.id for one in self._inputs])
        return outcome
