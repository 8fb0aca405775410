"""`SessionClient`, through which every front end and script talks to a session.

`chi send` loads this module, so code for typed lines and images is imported only when used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.client.connection import (
    Connection,
    Json,
    await_release,
    busy_error,
    connect,
    find_worker,
    our_worker,
)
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
from chi.sessions.inbox import Input, Note, checked_text, put_input, put_note, remove_input
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.client.images import Image
    from chi.client.stream import EventStream


class SessionClient:
    """Methods block. Each opens its own connection, so they may run on different threads."""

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
        """`client_id` labels what this client sends. `attended` means that a person is present.

        A script that will wait afterwards passes its `connection`, which is used and left open.
        """
        self.sidecar, self._client_id = sidecar, client_id
        self._attended = attended and not _is_in_agents_shell()
        self._no_interrupt, self._connection, self._on_detach = no_interrupt, connection, on_detach
        self._stream: EventStream | None = None

    def _worker(self) -> AbstractContextManager[Connection]:
        """Connect to the worker, starting it if needed."""
        return nullcontext(self._connection) if self._connection else connect(self.sidecar)

    def _live_worker(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._connection) if self._connection else self._found_worker()

    def _found_worker(self) -> Connection:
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
        """Send a typed line, which may be a command, a template or a message with mentions.

        `attached` is the markup of further files. Events refer to the line by `id`, and an id that
        starts with `KEYED` is accepted only once. A command has no `input_id`, and ends with a
        `CommandFinished` event. `corrects` names a rolled-back message that this one replaces.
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
        elif line.name and not images and self._start(words, typist=self._client_id, **options):
            return Sent(self.sidecar.id)
        elif found:
            if found["text"] is None and line.name not in found["names"]:
                refuse_if_mistyped(line, found["names"])
            message = found["text"] or words
        # Only a template's arguments attach files, never the template's own text.
        warnings: list[str] = []
        cwd = Path(skim(self.sidecar).working_directory)
        mentioned = attach_files(words, cwd, warnings.append)
        message += mentioned.text.removeprefix(words) + attached
        options["typed"] = None if message.strip() == line.text else line.text
        sent = self.send(message, [*images, *mentioned.images], corrects=corrects, **options)
        sent.warnings[:0] = warnings
        return sent

    def send(
        self, text: str, images: Sequence[Image] = (), *, wake: bool = True, **options: Any
    ) -> Sent:
        """Send a message, which is never read as a command. `options` are passed to `Input`.

        A caller that waits on its own connection next needn't `wake` the worker, as waiting does.
        """
        text = checked_text(text)
        with self._worker() as connection:
            if images:
                from chi.client.images import stored

                options["images"] = stored(self.sidecar, images)
            message = Input(text, self._client_id, no_interrupt=self._no_interrupt, **options)
            put_input(self.sidecar, message)
            try:
                if wake:
                    connection.request("wake")
            except WorkerGoneError:
                self._replace_worker()
            sent = Sent(self.sidecar.id, message.id)
            sent.warnings = connection.warnings()
            return sent

    def _replace_worker(self) -> None:
        """Try to start a worker. Failure is harmless, because the message is already on disk."""
        try:
            if not self.sidecar.stopped:
                self.start()
        except SessionNotFoundError:  # The message was deleted with the session.
            raise
        except ChiError:
            pass

    def leave_note(self, note: Note) -> bool:
        """Store a note, which starts no turn and no worker. Return whether a worker is running."""
        owner = self.sidecar.owner()
        if owner and owner.kind == "tui":
            raise busy_error(self.sidecar)
        put_note(self.sidecar, note)
        with suppress(SessionError), self._live_worker() as connection:
            connection.request("wake", quietly=True)
        return bool(owner)

    def expanded(self, text: str) -> str:
        """Return the expanded template if `text` names one, and otherwise `text` itself."""
        return (text.startswith("/") and self._look_up(text)["text"]) or text

    def _look_up(self, line: str) -> Json:
        """Ask the worker for the line's template `text`, `is_task` and all command `names`."""
        with self._worker() as connection:
            return connection.request("expand", line=line)

    # Commands

    def run_command(self, line: str, deadline: float | None = None, **fields: Any) -> Sent | None:
        """Run a script's command, and report failure as an outcome. None if it is no command."""
        if not line.startswith(("/", "!")):
            return None
        sent, plain = Sent(self.sidecar.id), partial(outcomes.plain, self.sidecar.id)
        fields |= {"line": line, "by_agent": not self._attended}
        with self._worker() as connection:
            try:
                reply = connection.request("command", deadline, **fields)
            except TimeoutError:
                sent._outcome = plain("running", "the command is still running")
            except WorkerGoneError as error:
                advice = "the command may still take effect, so look before you repeat it"
                sent._outcome = plain("worker_gone", f"{error}; {advice}")
            except ChiError as error:
                sent._outcome = plain("error", str(error))
            else:
                if not reply["known"]:
                    return None
                if reply["follows"] is None:
                    receipt = {"status": "command"}
                    sent._outcome = outcomes.of_receipt(self.sidecar, receipt, reply["text"])
                elif reply["follows"] != ANY_TURN:
                    sent.input_id = reply["follows"]
                sent._since = reply["since"]
            sent._is_command, sent.warnings = True, connection.warnings()
        return sent

    def command_output(self, line: str) -> str:
        """Run a command without showing it in any front end. Return its output, or raise."""
        reply = self._command(checked_text(line), quiet=True)
        if not reply["known"]:
            raise _unknown(line)
        return str(reply["text"])

    def start_command(self, line: str, *, id: str | None = None, queue: bool = False) -> None:
        """Start a command, which ends with a `CommandFinished` event that has this `id`.

        `cancel` doesn't withdraw a queued command.
        """
        if not self._start(checked_text(line), id=id, queue=queue):
            raise _unknown(line)

    def _start(self, line: str, **fields: Any) -> bool:
        return bool(self._command(line, detach=True, **fields)["known"])

    def _command(self, line: str, **fields: Any) -> Json:
        with self._worker() as connection:
            return connection.request("command", line=line, by_agent=not self._attended, **fields)

    def override_settings(self, bundle: str, settings: Mapping[str, object]) -> None:
        """Override a bundle's settings until this worker exits. They are never written to disk."""
        with self._worker() as connection:
            connection.request("override_settings", bundle=bundle, settings=settings)

    # Answering, withdrawing and cancelling

    def answer(
        self,
        question_id: str,
        selected: Sequence[str] = (),
        text: str = "",
        by_agent: bool | None = None,
    ) -> Sent | None:
        """Answer a question and return what to wait for next. None if it is no longer open.

        To pass on someone else's answer, give its `by_agent`.
        """
        fields = {"question": question_id, "selected": list(selected), "text": text}
        by_agent = not self._attended if by_agent is None else by_agent
        with self._live_worker() as connection:
            reply = connection.request("answer", None, by_agent=by_agent, **fields)
            return next_reply(self.sidecar, connection) if reply["answered"] else None

    def withdraw(self, input_id: str) -> Input | None:
        """Withdraw a waiting message or a queued command. Returns None if it is too late."""
        with self.sidecar.starting():
            if not self.sidecar.owner():  # A new worker would start on it at once.
                return remove_input(self.sidecar, input_id)
        with self._worker() as connection:
            withdrawn = connection.request("withdraw", input=input_id)["withdrawn"]
        return Input.from_json(withdrawn[0], "") if withdrawn else None

    def cancel(self, reason: str = "user", *, wait: bool = True) -> tuple[bool, list[Input]]:
        """Cancel the turn, and withdraw this client's messages that wait for it.

        Returns whether a turn was running, and the withdrawn messages. With `wait`, this returns
        only after the turn is saved.
        """
        with suppress(NoWorkerError, WorkerGoneError):
            if our_worker(self.sidecar):
                with self._live_worker() as connection:
                    fields = {"reason": reason, "wait": wait, "client_id": self._client_id}
                    reply = connection.request("cancel", None, **fields)
                withdrawn = [Input.from_json(one, "") for one in reply.get("withdrawn", ())]
                return reply["canceled"], withdrawn
        return False, []

    # Following and leaving

    def follow(self, *, start: bool = True, resumes: bool = False) -> EventStream:
        """Stream `Attached`, the running turn so far, live events and finally `WorkerLeft`.

        Without `start`, a session that has no worker raises `NoWorkerError`. A front end that
        followed the worker before this one `resumes`, and gets what it has `missed`.
        """
        from chi.client.stream import EventStream

        connection = connect(self.sidecar) if start else self._found_worker()
        self._stream = EventStream(connection, attended=self._attended, resumes=resumes)
        return self._stream

    def stop_following(self) -> None:
        """Close the event stream, and leave the worker running."""
        if self._stream:
            self._stream.close()

    def detach(self, *, ends_worker: bool = False) -> None:
        """Disconnect. If the session is empty, or with `ends_worker`, ask the worker to exit.

        It stays if it has work or another client.
        """
        with suppress(SessionError):
            with self._live_worker() as connection:
                connection.request("leave", reason="exit", only_if_empty=not ends_worker)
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
