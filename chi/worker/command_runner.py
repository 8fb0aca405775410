"""Runs session commands. A queued one waits in `input/`, in order with the messages."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from chi.core.errors import ChiError, SessionError, UsageError, describe
from chi.core.events import CommandFinished
from chi.core.text import one_line
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, Command, CommandResult
from chi.engine.guard import approval_mode
from chi.sessions.inbox import KEYED, Input, input_files
from chi.sessions.turns import record_command
from chi.worker.job_slot import JobSlot

# A command that holds the session for this long is shown in every front end.
_SLOW_SECONDS = 0.5


class CommandRunner:
    def __init__(self, agent: Agent, slot: JobSlot, reload_config: Callable[[], None]) -> None:
        self._commands, self._runtime = agent.commands, agent.runtime
        self._slot, self._reload_config = slot, reload_config
        # How the commands that wait or run will end, by input id.
        self.endings: dict[str, asyncio.Future[CommandFinished]] = {}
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

    def start(self, sent: Input, *, quiet: bool) -> None:
        """Run or queue a command, unless its key has been used."""
        if sent.id in self._runtime.session.record.receipts:
            return
        if sent.queue:
            self.endings.setdefault(sent.id, asyncio.Future())
            self._slot.submit(sent)
        else:
            self.claim(sent)
            self._runtime.jobs.background(self.run(sent, quiet=quiet))

    def claim(self, sent: Input) -> None:
        """Note that a command starts. A key's receipt remains if the worker dies during it."""
        self.endings.setdefault(sent.id, asyncio.Future())
        if sent.id.startswith(KEYED):
            record_command(self._runtime.session, sent.id, "worker_gone", "")

    async def run(self, sent: Input, *, quiet: bool = False) -> None:
        try:
            result, failed = await self._call(sent), False
        except Exception as error:
            if not isinstance(error, ChiError):
                self._runtime.bus.log("error", "a command raised", error)
            result, failed = CommandResult(describe(error)), True
        self.finish(sent, result, failed=failed, quiet=quiet)
        if sent.key is not None:
            status = "error" if failed else "command"
            record_command(self._runtime.session, sent.id, status, result.text)

    def finish(self, sent: Input, result: CommandResult, *, failed: bool, quiet: bool) -> None:
        """Tell a command's result to those who wait for it and, unless `quiet`, to front ends."""
        ending = CommandFinished(sent.prompt, **result._asdict(), failed=failed, command_id=sent.id)
        if not quiet:
            self._runtime.bus.emit(ending)
        if awaited := self.endings.pop(sent.id, None):
            awaited.set_result(ending)

    async def _call(self, sent: Input) -> CommandResult:
        if not (found := self.find(sent.prompt)):
            raise UsageError("the session no longer has this command")
        command, arguments = found
        # In a turn, a shell command runs at once. Between turns it blocks messages, so that they
        # see its output.
        anytime = command.anytime or (command.name == "!COMMAND" and bool(self._slot.turn))
        await self._slot.admit_command(alone=not anytime)
        self._reload_config()
        SENT_BY_AGENT.set(sent.foreign or sent.command_by != "person")
        try:
            with nullcontext() if anytime else self._shown_if_slow(sent):
                result = await command.handler(arguments)
        except asyncio.CancelledError:
            raise SessionError("the command was canceled") from None
        finally:
            if self._runtime.session.unsaved and not self._slot.turn:
                self._runtime.session.save()
            self.show_settings()
        if isinstance(result, str):
            return CommandResult(result)
        if result.follows and not self._slot.turn:
            self.follow_up = result.follows
        if result.switch_to and input_files(self._runtime.session.sidecar):
            return result._replace(text=f"{result.text}; more is queued here", switch_to=None)
        return result

    @contextmanager
    def _shown_if_slow(self, sent: Input) -> Iterator[None]:
        bus, line = self._runtime.bus, one_line(self._runtime.session.mask(sent.prompt), 30)
        show = partial(bus.set_status, command=line)
        timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, show)
        try:
            yield
        finally:
            timer.cancel()
            bus.set_status(command=None)

    def show_settings(self) -> None:
        """Send clients the settings that a slash command can change."""
        session = self._runtime.session
        self._runtime.bus.set_status(
            model=session.record.model_name,
            thinking=session.record.thinking,
            read_only=session.sidecar.read_only or None,
            approve=approval_mode(self._runtime),
        )
