"""Runs session commands. A queued one waits in `input/`, in order with the messages."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from chi.core.errors import ChiError, SessionBusyError, SessionError, UsageError, describe
from chi.core.events import CommandFinished
from chi.core.text import one_line
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, Command, CommandResult
from chi.engine.guard import approval_mode
from chi.sessions.inbox import KEYED, Input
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
        # The results of the queued commands whose senders wait, by input id.
        self._awaited: dict[str, asyncio.Future[CommandResult]] = {}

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
        """Run or queue a command whose sender gets the result as an event."""
        if sent.queue:
            self._turns.submit(sent)
        elif self.claim(sent):
            self._runtime.jobs.background(self.run_without_reply(sent))

    async def run(self, sent: Input, *, quiet: bool) -> CommandResult:
        """Run or queue a command, and wait for its result."""
        if not sent.queue:
            return await self._run_now(sent, quiet=quiet)
        self._turns.submit(sent)
        self._awaited[sent.id] = asyncio.Future()
        return await self._awaited[sent.id]

    def claim(self, sent: Input) -> bool:
        """Record a command's key, if it has one. Return False if the key was used before."""
        session = self._runtime.session
        if sent.id in session.record.receipts:
            return False
        if sent.id.startswith(KEYED):
            record_command(session, sent.id, "running", "")
        return True

    async def run_without_reply(self, sent: Input) -> None:
        """Run a command now. Only a sender that waits in `run` hears more than the event."""
        try:
            self._tell_sender(sent, await self._run_now(sent))
        except Exception as error:
            self._tell_sender(sent, error)

    def withdrawn(self, sent: Input) -> None:
        self._tell_sender(sent, SessionError("the command was taken back"))

    def _tell_sender(self, sent: Input, outcome: CommandResult | Exception) -> None:
        if result := self._awaited.pop(sent.id, None):
            with suppress(asyncio.InvalidStateError):  # The worker is leaving.
                if isinstance(outcome, Exception):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)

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
        if command.needs_last_turn and sent.id in self._turns.orphans:
            raise SessionError("not run: the turn that it waited for is not in the history")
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
