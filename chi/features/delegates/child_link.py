"""A parent's connection to one running delegate, for its progress, its approvals and its exit."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from chi.client.connection import find_worker
from chi.client.session import SessionClient
from chi.client.stream import EventStream
from chi.core import events
from chi.core.errors import ChiError, WorkerGoneError, WorkerStuckError
from chi.core.ids import new_id
from chi.core.questions import Answer, Question
from chi.core.text import one_line
from chi.core.threads import in_thread
from chi.features.delegates.reports import PARENTS_QUESTIONS, Report, latest_report
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.inbox import input_files
from chi.sessions.sidecar import Sidecar

_MAY_BE_IDLE = events.Attached | events.TurnEnded | events.CommandFinished
_OF_INTEREST = _MAY_BE_IDLE | events.ToolStarted | events.QuestionAsked | events.QuestionClosed
_MAX_STARTS = 3
_NOBODY_THERE = Answer(text="nobody is there to approve it")


class ChildLink:
    """Follows one delegate, and calls `on_news` when it may have posted a report.

    The reports themselves are files, so they arrive even when no parent is running.
    """

    def __init__(self, runtime: Runtime, child: Sidecar, on_news: Callable[[], None]) -> None:
        self._runtime, self._child, self._on_news = runtime, child, on_news
        self._relay: asyncio.Task[None] | None = None
        self._label = f"delegate {child.short_id}"

    async def follow(self) -> Report | None:
        """Follow the child until it has no work left.

        Return a report that it may not have posted.
        """
        report = None
        self._show("running", "starting")
        try:
            report = await self._until_done()
        except ChiError as error:
            report = Report(self._child.id, new_id(), "error", f"the delegate failed: {error}")
        finally:
            self._show("error" if report and report.status != "answered" else "done")
        return report

    async def _until_done(self) -> Report | None:
        child, starts, pause = self._child, 0, 0.01
        while True:
            with suppress(OSError, ValueError, WorkerGoneError, WorkerStuckError):
                if await self._listen():
                    # The child may have been killed between saving its turn and posting the report.
                    record = store.load(child)
                    is_ours = record.ended.origin != "client" and not record.pending_question
                    return latest_report(child, record, alive=True) if is_ours else None
            if child.owner():  # Its worker is starting or exiting.
                await asyncio.sleep(pause := min(pause * 2, 2))
                continue
            queued, record = input_files(child), store.load(child)
            if not queued or (record.open_turn and starts):
                return latest_report(child, record, alive=False)
            if child.stopped:
                return Report(child.id, new_id(), "stopped", "the session was stopped")
            if (starts := starts + 1) > _MAX_STARTS:
                raise ChiError("its worker keeps leaving without taking the task")
            await in_thread(SessionClient(child).start)

    async def _listen(self) -> bool:
        """Listen to the child. Return True once it is idle, or False if its worker exits first."""
        if not (connection := await in_thread(lambda: find_worker(self._child))):
            return False
        try:
            stream = await in_thread(lambda: EventStream(connection))
            wanted = (event for event in stream if isinstance(event, _OF_INTEREST))
            while event := await in_thread(lambda: next(wanted, None)):
                self._hear(event)
                if isinstance(event, events.Attached) and event.running:
                    continue  # The turn is saved before its report is posted, so await its end.
                if isinstance(event, _MAY_BE_IDLE) and self._is_idle():
                    return True
            return False
        finally:
            self._withdraw()
            connection.close()

    def _is_idle(self) -> bool:
        # Check in this order, because an input's file is deleted only after its turn is recorded.
        return not input_files(self._child) and not store.load(self._child).open_turn

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.ToolStarted(name=name, label=label):
                self._show("running", one_line(f"{name} {label}", 60))
            case events.QuestionAsked(question=asked):
                question = Question.from_json(asked)
                if question.kind in PARENTS_QUESTIONS:
                    self._on_news()
                else:
                    self._withdraw()
                    self._relay = self._runtime.jobs.background(self._put_to_user(question))
            case events.QuestionClosed():
                self._withdraw()
            case events.TurnEnded():
                self._on_news()

    async def _put_to_user(self, question: Question) -> None:
        extra = {key: value for key, value in question.extra.items() if key != "relayed_to"}
        extra["relay"] = {"id": question.id, "child_id": self._child.id}
        header = f"{self._label}: {question.header}" if question.header else self._label
        self._show("running", "waiting for the user")
        answer = await self._runtime.bus.ask(replace(question, header=header, extra=extra))
        if answer is None:
            self._runtime.bus.warn(
                f"{self._label} was denied, as nobody is here to ask: {question.text}"
            )
        with suppress(ChiError):  # If the child refuses the answer, its question stays open.
            client = SessionClient(self._child)
            await in_thread(lambda: client.answer(question.id, **vars(answer or _NOBODY_THERE)))

    def _withdraw(self) -> None:
        """Stop asking the user a question that was answered in the child, or no longer waits."""
        if self._relay:
            self._relay.cancel()
            self._relay = None

    def _show(self, state: str, detail: str = "") -> None:
        self._runtime.bus.emit(events.Progress(self._child.id, None, self._label, state, detail))
