"""The terminal's controller, which runs local commands, tracks input and reconnects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

from chi.client.lines import Line, UnknownCommandError, read_line
from chi.client.reconnection import Reconnection
from chi.client.terminal_commands import terminal_help
from chi.client.view.items import ItemChange
from chi.client.view.pending import PendingLine
from chi.client.view.state import SessionState
from chi.client.view.threads import Post, SessionOpener, SessionThreads
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.errors import UsageError, describe
from chi.core.questions import Answer

if TYPE_CHECKING:
    from chi.client.results import Sent
    from chi.client.session import SessionClient
    from chi.sessions.inbox import Input


class Frontend(Protocol):
    def present(self, event: events.Event, changes: Sequence[ItemChange]) -> None:
        """Show an event, after it has updated the state and made `changes` to the transcript."""

    def hand_back(self, text: str) -> None:
        """Return a message to the editor, because it was refused, withdrawn or rolled back."""

    def choose_session(self) -> None: ...

    def copy(self, text: str) -> None:
        """Put the text on the clipboard."""

    def clear(self) -> None:
        """Clear the screen before a new session starts."""

    def close(self, error: Exception | None = None) -> None: ...


class Conversation:
    def __init__(
        self,
        sessions: SessionOpener,
        frontend: Frontend,
        post: Post,
        keys: Sequence[tuple[str, str]] = (),
        *,
        attended: bool,
    ) -> None:
        """`attended` means that a person, not a program, is using this terminal."""
        self._help = terminal_help(keys)
        self.state = SessionState()
        self.transcript = Transcript()
        # The lines typed here that the session is not done with, each with its text.
        self.pending: dict[PendingLine, str] = {}
        self.has_content = False
        self._frontend = frontend
        threads = SessionThreads(sessions, post, self._receive, self._show_error, attended=attended)
        self._open, self._request = threads.open, threads.request
        self.connected = self.leaving = False
        # Actions postponed until the session is attached. This is None when not attaching.
        self._deferred: list[Callable[[], None]] | None = None
        self._reconnection = Reconnection()

    @property
    def busy(self) -> bool:
        waiting = bool(self.pending) or self._deferred is not None
        return waiting or self.state.is_busy or self.state.more_is_due

    @property
    def last_typed_waiting(self) -> str | None:
        """The id of the newest waiting input that was typed in a terminal."""
        queued = reversed(self.state.queued.values())
        return next((one["id"] for one in queued if str(one["client_id"]).startswith("tui:")), None)

    def open(self, session_id: str | None, *, resumes: bool = False) -> None:
        """Attach to a session, or to a new one if `session_id` is None."""
        self._deferred = self._deferred or []
        self._open(session_id, self._open_failed, resumes=resumes)

    def submit(self, text: str) -> None:
        if self._deferred is not None:
            self._deferred.append(partial(self.submit, text))
            return
        try:
            line = read_line("/exit" if text.strip() == "exit" else text)
            if line.is_for_front_end:
                self._run_here(line)
            else:
                self._when_connected(partial(self._send, line))
        except UsageError as error:
            self._show_error(error)

    def names_command(self, text: str) -> bool:
        line = read_line("".join(text.split(maxsplit=1)[:1]))
        return line.is_for_front_end or self.state.has_command(line.name)

    def answer(self, answer: Answer) -> None:
        if question := self.state.question:
            self._request(lambda to: to.answer(question.id, answer.selected, answer.text))

    def notify(self, text: str, level: str = "info") -> None:
        """Add a notice to this front end's transcript alone."""
        self._present(events.Notice(text, level))

    def _present(self, event: events.Event) -> None:
        self._frontend.present(event, self.transcript.apply(event))

    def cancel(self, reason: str = "ctrl_c") -> None:
        """Cancel the turn. Messages that waited for it return to the editor and don't run."""

        def canceled(result: tuple[bool, list[Input]]) -> None:
            for one in reversed(result[1]):
                self._hand_back(one)

        if self._deferred is not None:
            self._deferred.append(partial(self.cancel, reason))
        elif self.connected:
            self._request(lambda to: to.cancel(reason, wait=False), canceled)

    def take_back(self) -> None:
        """Return the newest waiting input to the editor, unless the session has started on it."""
        if input_id := self.last_typed_waiting:
            self._request(lambda to: to.withdraw(input_id), self._hand_back)

    def _hand_back(self, withdrawn: Input | None) -> None:
        if withdrawn:
            # A stopped session has no worker to say so.
            rest = [one for id, one in self.state.queued.items() if id != withdrawn.id]
            self.state.status["queued"] = rest
            typed = withdrawn.typed or withdrawn.prompt
            self._frontend.hand_back(f"/queue {typed}" if withdrawn.queue else typed)

    def next_approval_mode(self) -> None:
        """This changes the status, and adds no item to the transcript."""
        self._when_connected(partial(self._request, lambda to: to.command_output("/approve next")))

    def detach(self) -> None:
        """Leave once everything typed has been delivered. A second call leaves at once."""
        if self.leaving or self.detach in (self._deferred or ()):
            self._frontend.close()
        elif self._deferred is not None:
            self._deferred.append(self.detach)
        else:
            self._leave(lambda to: to.detach())

    def _run_here(self, line: Line) -> None:
        from chi.client import control

        match line.name, line.argument:
            case "/new", "":
                self.open(None)
            case "/clear", "":
                self._frontend.clear()
                self.open(None)
            case "/copy", "":
                from chi.client.view.stored import last_answer

                self._frontend.copy(last_answer(self.state.session_id))
            case "/restart", "" if self.connected:
                self._reconnection.reset()
                self._request(lambda to: control.restart(to.sidecar))
            case "/restart", "":
                self.open(self.state.session_id)
            case "/sessions" | "/resume", session_id:
                self.open(session_id) if session_id else self._frontend.choose_session()
            case "/web", "":
                self._request(_open_in_browser, self.notify)
            case "/archive", "":
                self._leave(lambda to: control.archive(to.sidecar))
            case "/exit" | "/quit", "--delete":
                self._leave(lambda to: control.delete(to.sidecar, force=True))
            case "/exit" | "/quit", "" if self.connected:
                self._leave(lambda to: to.detach(ends_worker=True))
            case "/exit" | "/quit" | "/detach", "":
                self.detach()
            case _:
                raise line.misused()

    def _send(self, line: Line) -> None:
        def refused(error: Exception) -> None:
            self.pending.pop(pending, None)
            self._show_error(error)
            if not isinstance(error, UnknownCommandError):
                self._frontend.hand_back(line.text)

        def accepted(sent: Sent) -> None:
            for warning in sent.warnings:
                self.notify(warning, "warning")

        pending = PendingLine()
        self.pending[pending] = line.text
        self._request(
            lambda to: to.submit(line.text, queue=line.queued, id=pending.id), accepted, refused
        )

    def _when_connected(self, action: Callable[[], None]) -> None:
        if self._deferred is None and not self.connected:
            self.open(self.state.session_id)
        if self._deferred is None:
            action()
        else:
            self._deferred.append(action)

    def _leave(self, action: Callable[[SessionClient], object]) -> None:
        def refused(error: Exception) -> None:
            self.leaving = False
            self._show_error(error)

        def finished(_: object) -> None:
            self.has_content = self.has_content or bool(self.pending)
            self._frontend.close()

        self.leaving = True
        self._request(action, finished, refused)

    def _show_error(self, error: Exception) -> None:
        self.notify(describe(error), "error")

    def _open_failed(self, error: Exception) -> None:
        deferred, self._deferred = self._deferred or [], None
        if not self.state.session_id:
            self._frontend.close(error)
            return
        self._show_error(error)
        if deferred:
            self.notify("nothing was sent; ↑ recalls what you typed")
        if self.detach in deferred:
            self.detach()

    def _receive(self, event: events.Event) -> None:
        match event:
            case events.Attached() if event.session_id != self.state.session_id:
                self.has_content = bool(event.recent)
            case events.CommandFinished() if self._is_own_help(event):
                text = f"{event.text.rstrip()}\n{self._help}"
                event = events.CommandFinished(event.line, text, command_id=event.command_id)
        self.state.follow(event)
        self._present(event)
        for pending in reversed(list(self.pending)):
            if ending := pending.follow(event):
                self._on_ending(pending, self.pending.pop(pending), ending)
        self._react(event)

    def _on_ending(self, pending: PendingLine, typed: str, ending: events.Event) -> None:
        match ending:
            case events.TurnEnded(returned=[_, *_]) if pending.awaited == pending.id:
                self._frontend.hand_back(typed)
            case events.CommandFinished(draft=str(draft)):
                self._frontend.hand_back(draft)

    def _react(self, event: events.Event) -> None:
        match event:
            case events.Attached():
                self.connected = True
                self._reconnection.attached()
                deferred, self._deferred = self._deferred or [], None
                for action in deferred:
                    action()
            case events.TurnStarted() | events.InputMerged():
                self.has_content = True
            case events.CommandFinished(switch_to=str(session_id)):
                self.open(session_id)
            case events.WorkerLeft() if not self.leaving:
                self._on_worker_exit(event)

    def _is_own_help(self, event: events.CommandFinished) -> bool:
        return (event.command_id, "/help") in [(one.id, at) for one, at in self.pending.items()]

    def _on_worker_exit(self, event: events.WorkerLeft) -> None:
        self.connected = False
        reconnects = self._reconnection.is_due(event) and self._deferred is None
        if reconnects:
            self.open(self.state.session_id, resumes=event.reason != "behind")
        if event.reason == "behind":
            text = "this terminal fell far behind and missed some output; catching up"
            self.notify(text, "warning")
            return
        what, level = {
            "gone": ("the worker died", "warning"),
            "error": ("the worker failed", "warning"),
            "restart": ("the worker restarted", "info"),
            "stopped": ("the session was stopped", "info"),
        }.get(event.reason, ("the worker left", "info"))
        detail = f" ({event.detail})" if event.detail else ""
        then = (
            "carrying on with a new one" if reconnects else "your next message starts a new worker"
        )
        self.notify(f"{what}{detail}; {then}", level)


def _open_in_browser(session: SessionClient) -> str:
    from chi.client.web_access import open_page

    return open_page(f"/s/{session.sidecar.id}")
