"""What a worker does next: notes, then a command or a turn, one at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from chi.core.errors import ChiError, SessionBusyError, SessionError, describe
from chi.core.events import CommandFinished
from chi.core.questions import STOP, Answer
from chi.engine.agent import Agent
from chi.engine.commands import Command, CommandResult
from chi.engine.guard import approval_mode
from chi.sessions.inbox import Input
from chi.worker.clients import Clients
from chi.worker.closing import TurnCloser
from chi.worker.intake import Intake
from chi.worker.lifetime import Lifetime
from chi.worker.mailbox import Mailbox
from chi.worker.questions import Questions
from chi.worker.turn_control import TurnControl
from chi.worker.turns import RunningTurn


class Scheduler:
    def __init__(
        self,
        agent: Agent,
        turns: TurnControl,
        clients: Clients,
        questions: Questions,
        lifetime: Lifetime,
        reload_config: Callable[[], None],
    ) -> None:
        self._agent, self._runtime, self._turns = agent, agent.runtime, turns
        self._questions, self._lifetime, self.reload_config = questions, lifetime, reload_config
        self.mailbox = Mailbox(agent.runtime, self.advance, self.find_command)
        self._closer = TurnCloser(
            agent, turns, clients, questions, lifetime, self.answer_step_limit
        )
        # The running turn or command. Only one runs at a time.
        self._job: asyncio.Task[Any] | None = None
        self._commands: set[asyncio.Task[Any]] = set()
        # The commands that wait for the job to end, and whose senders don't wait for them.
        self._queued: dict[asyncio.Task[Any] | None, Input] = {}
        # The last message's schema, kept in case its turn continues past the step limit.
        self._schema: Any = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    def advance(self) -> None:
        """Start whatever is due. Safe to call at any time."""
        if self._job or self._lifetime.leaving:
            return
        try:
            self.mailbox.add_notes()
            if message := self._next_input():
                self._take(message)
        except Exception as error:
            self._fail(error)
        self._lifetime.review()

    def _next_input(self) -> Input | None:
        waiting, question = self.mailbox.inputs(), self._questions.open
        if question and question.kind == "continue":
            # At the step limit, only a new message may start a turn. Reminders and reports wait.
            waiting = [one for one in waiting if one.origin in ("client", "delegate")]
        return next(iter(waiting), None)

    def _take(self, message: Input) -> None:
        self.reload_config()
        self.show_settings()
        if self.mailbox.is_command(message):
            self.mailbox.remove(message)
            self._start_job(self._run_without_reply(message))
            return
        if self._questions.open and self._questions.open.kind == "continue":
            self._questions.close()
        self._schema = message.schema
        self._begin(message, human=message.human)

    def _begin(self, first: Input | None, *, human: bool) -> None:
        intake = Intake(self._runtime, self.mailbox, self._turns.steers, first, self._schema)
        self._turns.running = turn = RunningTurn(self._agent, intake, self._closer, human=human)
        intake.open()
        self._start_job(turn.run())

    def _start_job(self, work: Coroutine[Any, Any, Any]) -> None:
        def finished(job: asyncio.Task[Any]) -> None:
            self._job, self._lifetime.busy = None, False
            if not job.cancelled() and (error := job.exception()):
                self._fail(error)
            self.advance()

        self._job, self._lifetime.busy = asyncio.create_task(work), True
        self._job.add_done_callback(finished)
        self._lifetime.review()

    def _fail(self, error: BaseException) -> None:
        self._runtime.bus.log("error", "the worker failed", error)
        self._lifetime.fail(describe(error))

    async def settle(self) -> None:
        """Wait for the hooks that run after a turn, so that the next request isn't told "busy"."""
        if self._job and not self._turns.running and not self._commands:
            await asyncio.wait([self._job], timeout=5)

    def cancel(self, reason: str) -> bool:
        """Cancel the running turn and commands. Return whether there were any."""
        if turn := self._turns.running:
            turn.cancel(reason)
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
            self._start_job(self._closer.decline(answer))
        else:
            if answer.text:
                self._turns.steer(answer.text, "parent_agent" if answer.by_agent else "user")
            self._begin(None, human=not answer.by_agent)

    def find_command(self, line: str) -> tuple[Command, str] | None:
        """Return the command that a line names, and its arguments.

        An unknown `/word` gives None.
        """
        is_markdown_image = line.startswith("![") and "](" in line.partition("\n")[0]
        if line.startswith("!") and line[1:].strip() and not is_markdown_image:
            if line.strip() == "!rollback":
                return self._agent.commands["!rollback"], ""
            return self._agent.commands["!COMMAND"], line[1:].strip()
        name, *rest = line.split(None, 1) or [""]
        command = self._agent.commands.get(name.lower())
        return (command, "".join(rest).strip()) if command else None

    async def run_command(
        self, sent: Input, command: Command, arguments: str, *, quiet: bool = False
    ) -> CommandResult:
        """Run a command, and send its result to every front end unless `quiet`.

        A failure is both sent and raised.
        """
        emit = (lambda _: None) if quiet else self._runtime.bus.emit
        try:
            while sent.queue and self._job and not command.anytime:
                await asyncio.wait([self._job])
            if self._queued.pop(asyncio.current_task(), None):
                self._show_queued()
            if command.name == "!COMMAND" and self._turns.running:
                # In a turn it runs at once. Between turns it blocks messages, so that they see its
                # output.
                command = command._replace(anytime=True)
            result = await self._scheduled(command, arguments)
        except Exception as error:
            if not isinstance(error, ChiError):
                self._runtime.bus.log("error", f"{command.name} raised", error)
            emit(CommandFinished(sent.prompt, describe(error), failed=True, command_id=sent.id))
            raise
        emit(CommandFinished(sent.prompt, **result._asdict(), command_id=sent.id))
        return result

    async def _scheduled(self, command: Command, arguments: str) -> CommandResult:
        # A command that came from a file is itself the job.
        if self._job is not asyncio.current_task():
            await self.settle()
            if self._job and not command.anytime:
                raise SessionBusyError("busy: wait for the turn to end")
        self.reload_config()
        task = asyncio.create_task(self._call(command, arguments))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)
        if not command.anytime and not self._job:
            self._start_job(asyncio.wait([task]))
        await asyncio.wait([task])
        if task.cancelled():
            raise SessionError("the command was canceled")
        return task.result()

    async def _call(self, command: Command, arguments: str) -> CommandResult:
        try:
            result = await command.handler(arguments)
        finally:
            if self._runtime.session.unsaved and not self._turns.running:
                self._runtime.session.save()
            self.show_settings()
        return CommandResult(result) if isinstance(result, str) else result

    def show_settings(self) -> None:
        """Send clients the settings that a slash command can change."""
        session = self._runtime.session
        self._runtime.bus.set_status(
            model=session.record.model_name,
            thinking=session.record.thinking,
            read_only=session.sidecar.read_only or None,
            approve=approval_mode(self._runtime),
        )

    def withdraw(self, is_wanted: Callable[[Input], bool]) -> list[Input]:
        """Take back the waiting messages and queued commands that match, so that they never run."""
        messages = [one for one in self.mailbox.inputs() if is_wanted(one)]
        for message in messages:
            self.mailbox.remove(message)
        tasks = [task for task, command in self._queued.items() if task and is_wanted(command)]
        for task in tasks:
            task.cancel()
        commands = list(map(self._queued.pop, tasks))
        self._show_queued()
        return [*messages, *commands]

    def start_command(self, sent: Input) -> None:
        """Run a command in the background. Its sender gets the result as an event."""
        task = self._runtime.jobs.background(self._run_without_reply(sent))
        if sent.queue:
            self._queued[task] = sent
        if sent.queue and self._job:
            self._show_queued()

    def _show_queued(self) -> None:
        """A waiting message is on disk, where front ends can read it, and a command is not."""
        lines = {one.id: one.prompt for one in self._queued.values()}
        self._runtime.bus.set_status(queued_commands=self._runtime.session.mask(lines) or None)

    async def _run_without_reply(self, sent: Input) -> None:
        if found := self.find_command(sent.prompt):
            with suppress(Exception):
                await self.run_command(sent, *found)
