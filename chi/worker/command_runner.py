"""Runs session commands. A queued one waits in `input/`, in order with the messages."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from chi.core.errors import ChiError, SessionBusyError, SessionError, UsageError, describe
from chi.core.events import CommandFinished
from chi.core.text import one_line
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, Command, CommandResult
from chi.engine.guard import approval_mode
from chi.sessions.inbox import KEYED, Input, input_files
from chi.sessions.turns import record_command
from chi.worker.job_slot import JobSlot
from chi.worker.turn_control import TurnControl

# A command that holds the session for this long is shown in every front end.
_SLOW_SECONDS = 0.5


class CommandRunner:
    def __init__(
        self, agent: Agent, slot: JobSlot, turns: TurnControl, reload_config: Callable[[], None]
    ) -> None:
        self._commands, self._runtime = agent.commands, agent.runtime
        self._slot, self._turns, self._reload_config = slot, turns, reload_config
        # How the commands that wait or run will end, by input id.
        self._outcomes: dict[str, asyncio.Future[CommandResult | Exception]] = {}
        # The id of the message that the last command sent. It takes that command's place in line.
        self.follow_up: str | None = None

    def find(self, line: str) -> tuple[Command, str] | None:
        """Return the command that a line names, and its arguments.

        An unknown `/word` gives None.
        """
        is_markdown_image = line.startswith("![") and "](" in line.partition("\n")[0]
        if line.startswith("!") and line[1:].strip() and not is_markdown_image:
            if line.strip() == "!rollback":
                return self._commands["!rollback"], ""
            return self._commands["!COMMAND"], line[1:].strip()
        name, *rest = line.split(None, 1) or [""]
        command = self._commands.get(name.lower())
        return (command, "".join(rest).strip()) if command else None

    def start(self, sent: Input) -> None:
        """Run or queue a command, whose result comes as an event."""
        if sent.queue:
            self._turns.submit(sent)
        elif self.claim(sent):
            self._runtime.jobs.background(self.run_claimed(sent))

    async def run(self, sent: Input, *, quiet: bool) -> CommandResult:
        """Run or queue a command, and wait for its result. A key's repeat gets the first run's."""
        if not (sent.queue or sent.key is not None):
            return await self._run_now(sent, quiet=quiet)
        if sent.id not in self._outcomes:
            if sent.id in self._runtime.session.record.receipts:
                return CommandResult(follows=sent.id)
            self.start(sent)
        outcome = await asyncio.shield(self._outcomes.setdefault(sent.id, asyncio.Future()))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def claim(self, sent: Input) -> bool:
        """Note that a command starts. Return False if its key was used before."""
        session = self._runtime.session
        if sent.id in session.record.receipts:
            return False
        if sent.id.startswith(KEYED):
            # This receipt remains if the worker dies during the command.
            record_command(session, sent.id, "worker_gone", "")
        self._outcomes.setdefault(sent.id, asyncio.Future())
        return True

    async def run_claimed(self, sent: Input) -> None:
        outcome: CommandResult | Exception
        try:
            outcome = await self._run_now(sent)
            status, text = "command", outcome.text
        except Exception as error:
            outcome, status, text = error, "error", describe(error)
        self._tell_senders(sent, outcome)
        if sent.key is not None:
            record_command(self._runtime.session, sent.id, status, text)

    def drop(self, sent: Input, why: str) -> None:
        """Tell those who wait for a queued command that it won't run."""
        self._tell_senders(sent, SessionError(why))

    def _tell_senders(self, sent: Input, outcome: CommandResult | Exception) -> None:
        if awaited := self._outcomes.pop(sent.id, None):
            awaited.set_result(outcome)

    async def _run_now(self, sent: Input, *, quiet: bool = False) -> CommandResult:
        """Send the result to every front end unless `quiet`. A failure is both sent and raised."""
        emit = (lambda _: None) if quiet else self._runtime.bus.emit
        try:
            result = await self._scheduled(sent, *self._checked(sent))
        except Exception as error:
            if not isinstance(error, ChiError):
                self._runtime.bus.log("error", "a command raised", error)
            emit(CommandFinished(sent.prompt, describe(error), failed=True, command_id=sent.id))
            raise
        emit(CommandFinished(sent.prompt, **result._asdict(), command_id=sent.id))
        return result

    def _checked(self, sent: Input) -> tuple[Command, str]:
        if not (found := self.find(sent.prompt)):
            raise UsageError("the session no longer has this command")
        command, arguments = found
        if command.name == "!COMMAND" and self._turns.running:
            # In a turn it runs at once. Between turns it blocks messages, so that they see its
            # output.
            command = command._replace(anytime=True)
        return command, arguments

    async def _scheduled(self, sent: Input, command: Command, arguments: str) -> CommandResult:
        slot = self._slot
        # A command that came from a file is itself the job.
        if slot.job is not asyncio.current_task():
            await slot.settle()
            if slot.job and not command.anytime:
                raise SessionBusyError("busy: wait for the turn to end")
        self._reload_config()
        task = asyncio.create_task(self._call(sent, command, arguments))
        slot.commands.add(task)
        task.add_done_callback(slot.commands.discard)
        if not command.anytime and not slot.job:
            slot.start(asyncio.wait([task]))
        await asyncio.wait([task], timeout=None if command.anytime else _SLOW_SECONDS)
        if not task.done():
            await self._show_until_done(sent, task)
        if task.cancelled():
            raise SessionError("the command was canceled")
        return task.result()

    async def _show_until_done(self, sent: Input, task: asyncio.Task[CommandResult]) -> None:
        bus = self._runtime.bus
        bus.set_status(command=one_line(self._runtime.session.mask(sent.prompt), 30))
        await asyncio.wait([task])
        bus.set_status(command=None)

    async def _call(self, sent: Input, command: Command, arguments: str) -> CommandResult:
        SENT_BY_AGENT.set(sent.foreign or sent.command_by != "person")
        try:
            result = await command.handler(arguments)
        finally:
            if self._runtime.session.unsaved and not self._turns.running:
                self._runtime.session.save()
            self.show_settings()
        if isinstance(result, str):
            return CommandResult(result)
        if result.follows and not self._turns.running:
            self.follow_up = result.follows
        if result.switch_to and input_files(self._runtime.session.sidecar):
            return result._replace(text=f"{result.text}; more is queued here", switch_to=None)
        return result

    def show_settings(self) -> None:
        """Send clients the settings that a slash command can change."""
        session = self._runtime.session
        self._runtime.bus.set_status(
            model=session.record.model_name,
            thinking=session.record.thinking,
            read_only=session.sidecar.read_only or None,
            approve=approval_mode(self._runtime),
        )
