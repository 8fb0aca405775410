"""A front end's hold on a session. One thread reads its events while others make requests."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from chi.client import control, delivery
from chi.client.api import EventStream
from chi.client.connection import await_release, connect, find_worker
from chi.client.mentions import Outgoing, attach_files
from chi.core.errors import SessionError
from chi.core.events import Event
from chi.core.questions import Answer
from chi.guardrails.agents import is_agent
from chi.sessions import store
from chi.sessions.sidecar import resolve


class Attachment:
    def __init__(
        self,
        session_id: str,
        *,
        attended: bool = False,
        no_interrupt: bool = False,
        detached: Callable[[], None] = lambda: None,
    ) -> None:
        """`attended` says that a person is there. Inside a known agent's shell, none is."""
        self.attended = not is_agent(os.environ, attended)
        self._sidecar = resolve(session_id)
        self.session_id = self._sidecar.id
        self._no_interrupt, self._detached = no_interrupt, detached
        self._stream = EventStream(connect(self._sidecar), attended=self.attended)

    def events(self) -> Iterator[Event]:
        """`Attached`, the running turn so far, live events, and `WorkerLeft` last."""
        return self._stream

    def send(self, text: str, *, queue: bool = False, images: Sequence[Path] = ()) -> str | None:
        """The input's id. None for a session command, whose result is a `CommandFinished`."""
        text = delivery.checked_text(text)
        with connect(self._sidecar) as connection:
            if text.startswith(("/", "!")) and not images:
                by_agent = not self.attended
                fields = {"line": text, "detach": True, "queue": queue, "by_agent": by_agent}
                if connection.request("command", None, **fields)["known"]:
                    return None
            if (message := delivery.expanded(connection, text)) != text:
                text, images = self._with_files(delivery.checked_text(message), text, images)
            sent = delivery.enqueue(
                connection.sidecar,
                text,
                images,
                client_id=f"tui:{os.getpid()}",
                queue=queue,
                no_interrupt=self._no_interrupt,
            )
            return delivery.wake(connection, sent).input_id

    def _with_files(self, message: str, typed: str, images: Sequence[Path]) -> Outgoing:
        """A template's arguments may mention files. Its own text attaches nothing."""
        if "@" not in typed:
            return Outgoing(message, tuple(images))
        cwd = Path(store.load(self._sidecar).working_directory)
        text, mentioned = attach_files(typed, cwd)
        return Outgoing(message + text.removeprefix(typed), (*images, *mentioned))

    def answer(self, question_id: str, answer: Answer) -> None:
        """Does nothing if the question was answered elsewhere first."""
        with connect(self._sidecar) as connection:
            by_agent = answer.by_agent or not self.attended
            delivery.answer(
                connection, question_id, answer.selected, answer.text, by_agent=by_agent
            )

    def withdraw(self, input_id: str | None, line: str = "") -> bool:
        """Take back a waiting message, or else a queued command. False if it is too late."""
        with connect(self._sidecar) as connection:
            return bool(connection.request("withdraw", input=input_id, line=line)["withdrawn"])

    def cancel(self, reason: str = "ctrl_c") -> None:
        if connection := find_worker(self._sidecar):
            with connection, suppress(SessionError):
                connection.request("cancel", reason=reason)

    def lend_settings(self, bundle: str, settings: Mapping[str, object]) -> None:
        """Add to a bundle's settings for as long as this worker lives. They reach no disk."""
        with connect(self._sidecar) as connection:
            connection.request("lend", bundle=bundle, settings=settings)

    def restart(self) -> None:
        """Have an idle worker leave. Whoever attaches next starts one in their environment."""
        from chi.sessions.store import load

        if load(self._sidecar).scratch:
            raise SessionError("a scratch session ends with its worker, so it can't be restarted")
        with connect(self._sidecar) as connection:
            connection.request("leave", reason="restart")

    def stop_following(self) -> None:
        """End `events`, and ask nothing of the worker."""
        self._stream.close()

    def detach(self) -> None:
        """The worker stays, unless nothing was ever said in its session."""
        self._go(only_if_empty=True)

    def leave(self, *, delete: bool = False, archive: bool = False) -> None:
        """The worker leaves too, unless it has work or another client."""
        if archive:
            control.archive(self._sidecar)
        elif delete:
            control.delete(self._sidecar, force=True)
        self._go(only_if_empty=False)

    def _go(self, *, only_if_empty: bool) -> None:
        with suppress(SessionError):
            if connection := find_worker(self._sidecar):
                with connection:
                    connection.request("leave", reason="exit", only_if_empty=only_if_empty)
                self._stream.close()
                await_release(self._sidecar)
        self._stream.close()
        self._detached()
