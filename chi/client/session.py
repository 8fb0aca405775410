"""The one client of a session: whatever a front end or a script tells a session goes through it.

`chi send` loads this module, so what only a person's line or an image needs is imported on use.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.client.connection import Connection, Json, await_release, connect, find_worker, warning_in
from chi.client.results import Sent
from chi.client.waiting import next_reply
from chi.core.errors import (
    ChiError,
    NoWorkerError,
    SessionError,
    SessionNotFoundError,
    UsageError,
    WorkerGoneError,
)
from chi.sessions import outcomes
from chi.sessions.address import ANY_TURN
from chi.sessions.inbox import Input, checked_text, put_input
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.client.images import Image
    from chi.client.stream import EventStream


class SessionClient:
    """Calls block. Each makes its own connection, so one thread may follow while others ask."""

    def __init__(
        self,
        sidecar: Sidecar,
        client_id: str | None = None,
        *,
        attended: bool = False,
        no_interrupt: bool = False,
        connection: Connection | None = None,
        on_detach: Callable[[], None] = lambda: None,
    ) -> None:
        """`client_id` marks what is sent from here, and `attended` says that a person is here.

        A script that goes on to wait gives its `connection`, which is then used and left open.
        """
        self.sidecar, self._client_id = sidecar, client_id
        self._attended = attended and not _is_in_agents_shell()
        self._no_interrupt, self._connection, self._on_detach = no_interrupt, connection, on_detach
        self._stream: EventStream | None = None

    def _worker(self) -> AbstractContextManager[Connection]:
        """It is started if there is none."""
        return nullcontext(self._connection) if self._connection else connect(self.sidecar)

    def _live_worker(self) -> AbstractContextManager[Connection]:
        if self._connection:
            return nullcontext(self._connection)
        if connection := find_worker(self.sidecar):
            return connection
        raise NoWorkerError(f"session {self.sidecar.short_id} has no worker")

    def start(self) -> None:
        """Start a worker, unless there is one."""
        connect(self.sidecar).close()

    # Sending

    def submit(
        self,
        typed: str,
        *,
        attached: str = "",
        images: Sequence[Image] = (),
        queue: bool = False,
        id: str | None = None,
        corrects: str | None = None,
    ) -> Sent:
        """A person's line: a command, a template or a message, with the files that it mentions.

        `attached` is the markup of more files. Events name the message or the command by `id`,
        and one that starts with `KEYED` is taken only once. A command has no `input_id`, and ends
        with a `CommandFinished`. A message replaces the rolled-back one that it `corrects`.
        """
        from chi.client.lines import read_line, refuse_if_mistyped
        from chi.client.mentions import attach_files
        from chi.sessions.skim import skim

        checked_text(typed)
        line = read_line(typed)
        if line.is_for_front_end:
            raise UsageError(f"{line.name} is for the terminal")
        options: Json = {"queue": queue or line.queued, "id": id}
        words = message = line.text
        found = self._look_up(words) if line.name.startswith("/") else {}
        if found.get("is_task") and not options["queue"]:
            self._command(line.name, key=id and f"command of {id}")
            words = message = line.argument
        elif line.name and not images and self._start(words, client_id=self._client_id, **options):
            return Sent(self.sidecar.id)
        elif found:
            if found["text"] is None and line.name not in found["names"]:
                refuse_if_mistyped(line, found["names"])
            message = found["text"] or words
        # A template's arguments may mention files. Its own text attaches nothing.
        warnings: list[str] = []
        cwd = Path(skim(self.sidecar).working_directory)
        mentioned = attach_files(words, cwd, warnings.append)
        message += mentioned.text.removeprefix(words) + attached
        options["typed"] = None if message.strip() == line.text else line.text
        sent = self.send(message, [*images, *mentioned.images], corrects=corrects, **options)
        sent.warnings[:0] = warnings
        return sent

    def send(self, text: str, images: Sequence[Image] = (), **options: Any) -> Sent:
        """A message, which is never read as a command. `options` are `Input`'s."""
        with self._worker() as connection:
            return self._wake(connection, self.enqueue(text, images, **options))

    def enqueue(self, text: str, images: Sequence[Image] = (), **options: Any) -> Sent:
        """Only put the message on disk, for a sender that next waits for it or calls `wake`."""
        text = checked_text(text)
        if images:
            from chi.client.images import stored

            options["images"] = stored(self.sidecar, images)
        message = Input(text, self._client_id, no_interrupt=self._no_interrupt, **options)
        put_input(self.sidecar, message)
        return Sent(self.sidecar.id, message.id)

    def wake(self, sent: Sent) -> Sent:
        """Have the worker look at its inbox. What it has to warn of is added to `sent`."""
        with self._worker() as connection:
            return self._wake(connection, sent)

    def _wake(self, connection: Connection, sent: Sent) -> Sent:
        if not sent._is_command:
            try:
                connection.request("wake")
            except WorkerGoneError:
                self._replace_worker()
        sent.warnings += filter(None, map(warning_in, connection.received()))
        return sent

    def _replace_worker(self) -> None:
        """The message is on disk. If no worker starts now, the next one finds it."""
        try:
            if not self.sidecar.stopped:
                self.start()
        except SessionNotFoundError:  # It was deleted, and the message with it.
            raise
        except ChiError:
            pass

    def expanded(self, text: str) -> str:
        """The message that a script's `text` stands for if it names a template; else `text`."""
        return (text.startswith("/") and self._look_up(text)["text"]) or text

    def _look_up(self, line: str) -> Json:
        """Its `text` if it names a template, `is_task`, and the `names` of all commands."""
        with self._worker() as connection:
            return connection.request("expand", line=line)

    # Commands

    def run_command(self, line: str, deadline: float | None = None, **fields: Any) -> Sent | None:
        """For a script, to which a failure is an outcome. None if the line is no command."""
        if not line.startswith(("/", "!")):
            return None
        session_id = self.sidecar.id
        sent = Sent(session_id)
        sent._is_command = True
        try:
            reply = self._command(line, deadline, **fields)
        except TimeoutError:
            sent._outcome = outcomes.plain(session_id, "running", "the command is still running")
        except WorkerGoneError as error:
            advice = "the command may still take effect, so look before you repeat it"
            sent._outcome = outcomes.plain(session_id, "worker_gone", f"{error}; {advice}")
        except ChiError as error:
            sent._outcome = outcomes.plain(session_id, "error", str(error))
        else:
            if not reply["known"]:
                return None
            if reply["follows"] is None:
                sent._outcome = {
                    "status": "command",
                    "session_id": session_id,
                    "text": reply["text"],
                }
            elif reply["follows"] != ANY_TURN:
                sent.input_id = reply["follows"]
            sent._since = reply["since"]
        return sent

    def command_output(self, line: str) -> str:
        """Run a command that no front end hears of. Its failure is raised."""
        reply = self._command(checked_text(line), quiet=True)
        if not reply["known"]:
            raise _unknown(line)
        return str(reply["text"])

    def start_command(self, line: str, *, id: str | None = None, queue: bool = False) -> None:
        """It ends with a `CommandFinished` that has this `id`. `cancel` leaves it queued."""
        if not self._start(checked_text(line), id=id, queue=queue):
            raise _unknown(line)

    def _start(self, line: str, **fields: Any) -> bool:
        return bool(self._command(line, detach=True, **fields)["known"])

    def _command(self, line: str, deadline: float | None = None, **fields: Any) -> Json:
        fields |= {"line": line, "by_agent": not self._attended}
        with self._worker() as connection:
            return connection.request("command", deadline, **fields)

    def lend_settings(self, bundle: str, settings: Mapping[str, object]) -> None:
        """Add to a bundle's settings for as long as this worker lives. They reach no disk."""
        with self._worker() as connection:
            connection.request("lend", bundle=bundle, settings=settings)

    # Answering, withdrawing and cancelling

    def answer(self, question_id: str, selected: Sequence[str] = (), text: str = "") -> Sent | None:
        """What to wait for next. None if that question doesn't wait, as when another was first."""
        fields = {"question": question_id, "selected": list(selected), "text": text}
        with self._live_worker() as connection:
            reply = connection.request("answer", None, by_agent=not self._attended, **fields)
            return next_reply(self.sidecar, connection) if reply["answered"] else None

    def withdraw(self, input_id: str) -> bool:
        """Take back a waiting message or a queued command. False if it is too late."""
        with self._worker() as connection:
            return bool(connection.request("withdraw", input=input_id)["withdrawn"])

    def cancel(self, reason: str = "user", *, wait: bool = True) -> tuple[bool, list[Input]]:
        """Stop the turn, and take back what waits for it under this `client_id`.

        Returns whether anything ran, and what was taken back. With `wait`, the turn is saved first.
        """
        from chi.client.control import our_worker

        with suppress(NoWorkerError, WorkerGoneError):
            if our_worker(self.sidecar):
                with self._live_worker() as connection:
                    fields = {"reason": reason, "wait": wait, "client_id": self._client_id}
                    reply = connection.request("cancel", None, **fields)
                withdrawn = [Input.from_json(one, "") for one in reply.get("withdrawn", ())]
                return reply["canceled"], withdrawn
        return False, []

    # Following and leaving

    def follow(self, *, start: bool = True) -> EventStream:
        """`Attached`, the running turn so far, live events, and `WorkerLeft` last.

        Without `start`, a session that has no worker is a `NoWorkerError`.
        """
        from chi.client.stream import EventStream

        connection = connect(self.sidecar) if start else find_worker(self.sidecar)
        if connection is None:
            raise NoWorkerError(f"session {self.sidecar.short_id} has no worker")
        self._stream = EventStream(connection, attended=self._attended)
        return self._stream

    def stop_following(self) -> None:
        """End the stream, and ask nothing of the worker."""
        if self._stream:
            self._stream.close()

    def restart(self) -> None:
        """Have an idle worker leave. Whoever follows next starts one in their environment."""
        from chi.sessions.store import load

        if load(self.sidecar).scratch:
            raise SessionError("a scratch session ends with its worker, so it can't be restarted")
        with self._worker() as connection:
            connection.request("leave", reason="restart")

    def detach(self) -> None:
        """The worker stays, unless nothing was ever said in its session."""
        self._go(only_if_empty=True)

    def leave(self, *, delete: bool = False, archive: bool = False) -> None:
        """The worker leaves too, unless it has work or another client."""
        from chi.client import control

        if archive:
            control.archive(self.sidecar)
        elif delete:
            control.delete(self.sidecar, force=True)
        self._go(only_if_empty=False)

    def _go(self, *, only_if_empty: bool) -> None:
        with suppress(SessionError):
            with self._live_worker() as connection:
                connection.request("leave", reason="exit", only_if_empty=only_if_empty)
            self.stop_following()
            await_release(self.sidecar)
        self.stop_following()
        self._on_detach()


def _is_in_agents_shell() -> bool:
    from chi.guardrails.agents import is_agent

    return is_agent(os.environ, True)


def _unknown(line: str) -> UsageError:
    from chi.client.lines import UnknownCommandError

    return UnknownCommandError(f"unknown command {line.split()[0][:60]}; /help lists them")
