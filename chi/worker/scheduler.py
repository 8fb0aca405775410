"""What a worker does next: notes, then a command or a turn, one at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from chi.config.secrets import mask
from chi.core.errors import ChiError, SessionBusyError, SessionError, describe
from chi.core.events import CommandFinished, TurnEnded
from chi.core.ids import new_id
from chi.core.questions import STOP, Answer
from chi.engine.commands import Command, CommandResult
from chi.engine.hooks import AfterTurn
from chi.sessions import outcomes
from chi.sessions.inbox import Input
from chi.sessions.notes import turn_note
from chi.sessions.turns import Ending, close_turn, open_turn
from chi.worker.features import shell_command
from chi.worker.turns import RunningTurn

if TYPE_CHECKING:
    from chi.worker.worker import Worker

# Whether a program, and not a person at a terminal, sent the command that is running.
SENT_BY_AGENT = ContextVar("sent_by_agent", default=True)


class Scheduler:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # The turn or command that has the session to itself.
        self._job: asyncio.Task[Any] | None = None
        self._commands: set[asyncio.Task[Any]] = set()
        # The last message's, which still holds when its turn goes on past the step limit.
        self._schema: Any = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    def advance(self) -> None:
        """Start whatever is due. Safe to call at any time."""
        worker = self._worker
        if self._job or worker.leaving:
            return
        try:
            worker.mailbox.add_notes()
            if message := self._next_input():
                self._take(message)
        except Exception as error:
            worker.fail(error)
        worker.lifetime.review()

    def _next_input(self) -> Input | None:
        waiting, question = self._worker.mailbox.inputs(), self._worker.questions.open
        if question and question.kind == "continue":
            # A new message makes the step limit moot; a reminder or a report doesn't.
            waiting = [one for one in waiting if one.origin in ("client", "delegate")]
        return next(iter(waiting), None)

    def _take(self, message: Input) -> None:
        worker = self._worker
        worker.reload_config()
        if worker.is_command(message):
            worker.mailbox.remove(message)
            self._occupy(self.run_unheard(message.prompt))
            return
        if worker.questions.open and worker.questions.open.kind == "continue":
            worker.questions.close()
        self._schema = message.schema
        self._begin(RunningTurn(worker, message, self._schema))

    def _begin(self, turn: RunningTurn) -> None:
        self._worker.turn = turn
        turn.open()
        self._occupy(turn.run())

    def _occupy(self, work: Coroutine[Any, Any, Any]) -> None:
        def finished(job: asyncio.Task[Any]) -> None:
            self._job = None
            if not job.cancelled() and (error := job.exception()):
                self._worker.fail(error)
            self.advance()

        self._job = asyncio.create_task(work)
        self._job.add_done_callback(finished)
        self._worker.lifetime.review()

    async def settle(self) -> None:
        """Let the hooks that follow a turn finish, so that the next request finds no job."""
        if self._job and not self._worker.turn and not self._commands:
            await asyncio.wait([self._job], timeout=5)

    def cancel(self, reason: str, stopped_by: str | None = None) -> bool:
        """Whether there was a turn or a command to cancel."""
        if turn := self._worker.turn:
            turn.cancel(reason, stopped_by)
        if reason != "hook":
            for command in self._commands:
                command.cancel()
        return bool(turn or self._commands)

    async def finish(self, timeout: float) -> None:
        if self._job:
            await asyncio.wait([self._job], timeout=timeout)

    def answer_step_limit(self, answer: Answer) -> None:
        if self._job:
            self._job.add_done_callback(lambda _: self.answer_step_limit(answer))
        elif STOP in answer.selected:
            self._occupy(self._decline(answer))
        else:
            if answer.text:
                self._worker.steer(answer.text, "parent_agent" if answer.by_agent else "user")
            self._begin(RunningTurn(self._worker, None, self._schema, human=not answer.by_agent))

    async def _decline(self, answer: Answer) -> None:
        worker, session, turn_id = self._worker, self._worker.session, new_id()
        why = f" The reason given: {mask(answer.text, worker.config)}" if answer.text else ""
        with session.saving():
            open_turn(session, turn_id, "client", None, None)
            session.append(turn_note(f"the previous turn was stopped at its step limit.{why}"))
            receipt = close_turn(session, Ending("not_continued"), roll_back=False)
        outcome = outcomes.of_receipt(session.sidecar, receipt)
        worker.emit(TurnEnded(turn_id, "not_continued", 0))
        worker.audience.tell(outcome, ())
        await worker.notify(AfterTurn(turn_id, "client", not answer.by_agent, False, outcome))

    def find_command(self, line: str) -> tuple[Command, str] | None:
        """The command that a line is, with its arguments. An unknown `/word` is a prompt."""
        is_markdown_image = line.startswith("![") and "](" in line.partition("\n")[0]
        if line.startswith("!") and line[1:].strip() and not is_markdown_image:
            return shell_command(line)
        name, *rest = line.split(None, 1) or [""]
        command = self._worker.commands.get(name.lower())
        return (command, "".join(rest).strip()) if command else None

    async def run_command(
        self, line: str, command: Command, arguments: str, *, queue: bool
    ) -> CommandResult:
        """Every terminal hears the result. A failure is raised too."""
        worker, shown = self._worker, mask(line, self._worker.config)
        try:
            while queue and self._job and not command.anytime:
                await asyncio.wait([self._job])
            result = await self._scheduled(command, arguments)
        except Exception as error:
            if not isinstance(error, ChiError):
                worker.log("error", f"{command.name} raised", error)
            worker.emit(CommandFinished(shown, describe(error), failed=True))
            raise
        worker.emit(CommandFinished(shown, result.text, False, result.switch_to, result.follows))
        return result

    async def _scheduled(self, command: Command, arguments: str) -> CommandResult:
        if self._job is not asyncio.current_task():  # A command from a file is the job itself.
            await self.settle()
            if self._job and not command.anytime:
                raise SessionBusyError("busy: wait for the turn to end")
        self._worker.reload_config()
        task = asyncio.create_task(self._call(command, arguments))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)
        if not command.anytime and not self._job:
            self._occupy(asyncio.wait([task]))
        await asyncio.wait([task])
        if task.cancelled():
            raise SessionError("the command was canceled")
        return task.result()

    async def _call(self, command: Command, arguments: str) -> CommandResult:
        worker = self._worker
        try:
            result = await command.handler(worker, arguments)
        finally:
            if worker.session.unsaved and not worker.turn:
                worker.session.save()
            worker.show_settings()
        return CommandResult(result) if isinstance(result, str) else result

    async def run_unheard(self, line: str, *, queue: bool = False) -> None:
        """For a sender that does not wait: only terminals hear how it went."""
        if found := self.find_command(line):
            with suppress(Exception):
                await self.run_command(line, *found, queue=queue)
