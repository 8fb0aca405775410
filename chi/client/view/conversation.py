"""What typing does, and what happens when the worker leaves. Every front end shares it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from chi.client.mentions import Outgoing, attach_files
from chi.client.view import items
from chi.client.view.commands import TERMINAL_COMMANDS, terminal_help
from chi.client.view.items import Change
from chi.client.view.link import Link, Post, Sessions
from chi.client.view.state import SessionState
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.approval_mode import next_mode
from chi.core.errors import ChiError, UsageError, describe
from chi.core.plan import PLAN_WORDS
from chi.core.questions import Answer
from chi.core.text import nearest

if TYPE_CHECKING:
    from chi.client.attachment import Attachment

# Workers that die this soon after starting, this many times running, are not replaced unasked.
_SHORT_LIFE_SECONDS = 10
_MOST_SHORT_LIVES = 3


class Frontend(Protocol):
    def present(self, event: events.Event, changes: Sequence[Change]) -> None:
        """`changes` is what the event did to the transcript; the state has followed it too."""

    def hand_back(self, text: str) -> None:
        """This message was not taken, was taken back, or its turn was rolled back."""

    def choose_session(self) -> None: ...

    def copy(self, text: str) -> None:
        """Put this on the clipboard."""

    def clear(self) -> None:
        """Wipe what is shown; a new session follows."""

    def close(self, error: Exception | None = None) -> None: ...


@dataclass(eq=False)
class Sending:
    """Something typed here that the session hasn't taken up yet."""

    typed: str
    queued: bool
    is_command: bool
    text: str = ""
    input_id: str | None = None


class Conversation:
    def __init__(
        self,
        sessions: Sessions,
        frontend: Frontend,
        post: Post,
        keys: Sequence[tuple[str, str]] = (),
        *,
        attended: bool,
    ) -> None:
        """`attended` says that a person reads and types here, as opposed to a program."""
        self._help = terminal_help(keys)
        self.state = SessionState()
        self.transcript = Transcript()
        self.sending: list[Sending] = []
        self.has_content = False
        self._frontend = frontend
        self._link = Link(sessions, post, self._receive, attended=attended)
        self._connected = self.leaving = False
        # What was asked for while attaching; None at other times.
        self._deferred: list[Callable[[], None]] | None = None
        self._attached_at, self._short_lives = 0.0, 0
        self._taken_ids: set[str | None] = set()
        self._typed_as: dict[str, str] = {}
        # The last answer from before this attachment.
        self._earlier_answer = ""
        # The approval modes asked for that the worker hasn't confirmed yet.
        self._modes_asked: list[str] = []

    @property
    def busy(self) -> bool:
        waiting = bool(self.sending) or self._deferred is not None
        return waiting or self.state.running or self.state.more_is_due

    @property
    def waiting(self) -> list[Sending]:
        """What was sent from here and waits for the running turn, oldest first."""
        running = self.state.running
        return [item for item in self.sending if running and (item.queued or not item.is_command)]

    @property
    def last_answer(self) -> str:
        answers = (item for item in self.transcript.items if isinstance(item, items.Answer))
        return [self._earlier_answer, *(item.text for item in answers if not item.streaming)][-1]

    def open(self, session_id: str | None) -> None:
        """None starts a new session."""
        self._deferred = self._deferred or []
        self._link.open(session_id, self._open_failed)

    def submit(self, text: str) -> None:
        name, argument = [*text.split(maxsplit=1), "", ""][:2]
        if text.strip() == "exit":
            name = "/exit"
        elif not text.startswith("/"):
            name = ""
        if self._deferred is not None or not any(name == at["name"] for at in TERMINAL_COMMANDS):
            self._send_soon(text, name)
            return
        try:
            self._run_here(name, argument.strip())
        except UsageError as error:
            self._complain(error)

    def names_command(self, text: str) -> bool:
        word = _first_word(text)
        return word.startswith("!") or word in self._names()

    def _names(self) -> list[str]:
        return sorted(command["name"] for command in (*self.state.commands, *TERMINAL_COMMANDS))

    def answer(self, answer: Answer) -> None:
        if question := self.state.question:
            self._link.request(lambda to: to.answer(question.id, answer), self._complain)

    def notify(self, text: str, level: str = "info") -> None:
        """Add a notice to this front end's transcript alone."""
        self._present(events.Notice(text, level))

    def _present(self, event: events.Event) -> None:
        self._frontend.present(event, self.transcript.apply(event))

    def cancel(self, reason: str = "ctrl_c") -> None:
        """Stop the turn. What waited for it is handed back, and doesn't run."""
        if self._deferred is not None:
            self._deferred.append(partial(self.cancel, reason))
        elif self._connected:
            for item in reversed(self.waiting):
                self.take_back(item)
            self._link.request(lambda to: to.cancel(reason), self._complain)

    def take_back(self, item: Sending) -> None:
        """One of `waiting` is handed back, unless the session has taken it up by now."""

        def answered(withdrawn: bool) -> None:
            if withdrawn:
                self.sending = [other for other in self.sending if other is not item]
                self._frontend.hand_back(f"/queue {item.typed}" if item.queued else item.typed)

        self._link.request(
            lambda to: to.withdraw(item.input_id, item.text), self._complain, answered
        )

    def set_approval_mode(self, mode: str | None = None) -> None:
        """Without `mode`, the next one. `state.status["approve"]` follows; no item is added."""

        def ask() -> None:
            present = [self.state.status.get("approve", "auto"), *self._modes_asked][-1]
            self._modes_asked.append(wanted := mode or next_mode(present))
            self._link.request(lambda to: to.send(f"/approve {wanted}"), self._complain)

        self._when_connected(ask)

    def detach(self) -> None:
        """Leave, once everything typed so far has been delivered. Asked again, leave at once."""
        if self.leaving or self.detach in (self._deferred or ()):
            self._frontend.close()
        elif self._deferred is not None:
            self._deferred.append(self.detach)
        else:
            self._part(lambda to: to.detach())

    def _run_here(self, name: str, argument: str) -> None:
        match name, argument:
            case "/queue", text if text:
                self._when_connected(partial(self._send, text, queued=True))
            case "/new", "":
                self.open(None)
            case "/clear", "":
                self._frontend.clear()
                self.open(None)
            case "/copy", "" if self.last_answer:
                self._frontend.copy(self.last_answer)
            case "/copy", "":
                raise UsageError("there is no answer to copy yet")
            case "/restart", "" if self._connected:
                self._short_lives = 0
                self._link.request(lambda to: to.restart(), self._complain)
            case "/restart", "":
                self.open(self.state.session_id)
            case "/sessions" | "/resume", session_id:
                self.open(session_id) if session_id else self._frontend.choose_session()
            case "/web", "":
                self._link.request(_open_in_browser, self._complain, self.notify)
            case "/archive", "":
                self._when_connected(partial(self._leave, archive=True))
            case "/exit" | "/quit", "--delete":
                self._when_connected(partial(self._leave, delete=True))
            case "/exit" | "/quit", "" if self._connected:
                self._leave()
            case "/exit" | "/quit" | "/detach", "":
                self.detach()
            case _:
                usage = next(at["usage"] for at in TERMINAL_COMMANDS if at["name"] == name)
                raise UsageError(f"usage: {name} {usage}".strip())

    def _send_soon(self, text: str, name: str) -> None:
        if self._deferred is not None or not self._connected:
            self._when_connected(partial(self.submit, text))
        elif _looks_like_command(name) and name not in self._names():
            begun = (other for other in self._names() if name[1:] and other.startswith(name))
            guess = next(begun, None) or nearest(name.lower(), self._names())
            advice = f"did you mean {guess}?" if guess else "/help lists them"
            self._complain(UsageError(f"unknown command {name}; {advice}"))
        elif name == "/plan" and (task := text[len(name) :].strip()).lower() not in PLAN_WORDS:
            # As a message of its own, the task gets its attachments and can be taken back.
            self._send(name)
            self._send(task)
        else:
            self._send(text)

    def _send(self, typed: str, *, queued: bool = False) -> None:
        def refused(error: Exception) -> None:
            self.sending = [other for other in self.sending if other is not item]
            self._complain(error)
            self._frontend.hand_back(typed)

        def deliver(to: Attachment) -> None:
            # Set on the link's thread, where the next request may be to take it back.
            item.input_id = to.send(text, queue=queued, images=images)

        item = Sending(typed, queued, self.names_command(typed))
        text, images = Outgoing(typed, ())
        try:
            if not item.is_command:
                warn = partial(self.notify, level="warning")
                text, images = attach_files(text.rstrip(), self.state.cwd, warn)
        except ChiError as error:
            refused(error)
            return
        item.text = text.strip()
        self.sending.append(item)
        self._link.request(deliver, refused, lambda _: self._drop_taken())

    def _when_connected(self, action: Callable[[], None]) -> None:
        if self._deferred is None and not self._connected:
            self.open(self.state.session_id)
        if self._deferred is None:
            action()
        else:
            self._deferred.append(action)

    def _leave(self, *, delete: bool = False, archive: bool = False) -> None:
        self._part(lambda to: to.leave(delete=delete, archive=archive))

    def _part(self, action: Callable[[Attachment], object]) -> None:
        def refused(error: Exception) -> None:
            self.leaving = False
            self._complain(error)

        def parted(_: object) -> None:
            self.has_content = self.has_content or bool(self.sending)
            self._frontend.close()

        self.leaving = True
        self._link.request(action, refused, parted)

    def _complain(self, error: Exception) -> None:
        self.notify(describe(error), "error")

    def _open_failed(self, error: Exception) -> None:
        deferred, self._deferred = self._deferred or [], None
        if not self.state.session_id:
            self._frontend.close(error)
            return
        self._complain(error)
        if deferred:
            self.notify("nothing was sent; ↑ recalls what you typed")
        if self.detach in deferred:
            self.detach()

    def _receive(self, event: events.Event) -> None:
        match event:
            case events.Attached() if event.session_id != self.state.session_id:
                self.sending, self.has_content, self._modes_asked = [], bool(event.recent), []
                answers = (said["text"] for said in event.recent if said["role"] != "user")
                self._earlier_answer = ["", *answers][-1]
            case events.CommandFinished(line="/help"):
                event = events.CommandFinished("/help", f"{event.text.rstrip()}\n{self._help}")
            case events.CommandFinished() if self._confirms_mode(event):
                return
        self.state.follow(event)
        self._present(event)
        self._react(event)

    def _react(self, event: events.Event) -> None:
        match event:
            case events.Attached():
                self._connected, self._attached_at = True, time.monotonic()
                deferred, self._deferred = self._deferred or [], None
                for action in deferred:
                    action()
            case events.TurnStarted(input_id=input_id) | events.InputMerged(input_id=input_id):
                self.has_content = True
                self._taken_ids.add(input_id)
                self._drop_taken()
            case events.InputWithdrawn(input_id=input_id):
                self.sending = [item for item in self.sending if item.input_id != input_id]
            case events.TurnEnded(returned=returned):
                for text in reversed(returned):
                    if typed := self._typed_as.get(text.strip()):
                        self._frontend.hand_back(typed)
                self._typed_as.clear()
            case events.CommandFinished(line=line, switch_to=switch_to):
                # The line comes back with any key in it masked.
                alike = (one for one in self.sending if _first_word(one.text) == _first_word(line))
                ours = next(alike, None)
                self.sending = [item for item in self.sending if item is not ours]
                if ours and event.follows:  # It sent a message, as /retry does.
                    self.sending.append(Sending(line, True, False, input_id=event.follows))
                    self._drop_taken()
                if ours and event.draft:
                    self._frontend.hand_back(event.draft)
                if switch_to:
                    self.open(switch_to)
            case events.WorkerLeft() if not self.leaving:
                self._outlive(event)

    def _confirms_mode(self, event: events.CommandFinished) -> bool:
        if not (self._modes_asked and event.line == f"/approve {self._modes_asked[0]}"):
            return False
        del self._modes_asked[0]
        return not event.failed

    def _drop_taken(self) -> None:
        for item in [*self.sending]:
            if item.input_id and item.input_id in self._taken_ids:
                self.sending.remove(item)
                self._typed_as[item.text] = item.typed

    def _outlive(self, event: events.WorkerLeft) -> None:
        self._connected, self.sending, self._modes_asked = False, [], []
        if event.reason == "behind":
            self.open(self.state.session_id)
            text = "this terminal fell far behind and missed some output; catching up"
            self.notify(text, "warning")
            return
        short = time.monotonic() - self._attached_at < _SHORT_LIFE_SECONDS
        self._short_lives = self._short_lives + 1 if short else 0
        what, level = {
            "gone": ("the worker died", "warning"),
            "error": ("the worker failed", "warning"),
            "restart": ("the worker restarted", "info"),
            "stopped": ("the session was stopped", "info"),
        }.get(event.reason, ("the worker left", "info"))
        unasked = level == "warning" or event.reason == "restart"
        then = "your next message starts a new worker"
        detail = f" ({event.detail})" if event.detail else ""
        if unasked and self._short_lives < _MOST_SHORT_LIVES and self._deferred is None:
            then = "carrying on with a new one"
            self.open(self.state.session_id)
        self.notify(f"{what}{detail}; {then}", level)


def _open_in_browser(attachment: Attachment) -> str:
    from chi.client.web_access import open_page

    return open_page(f"/s/{attachment.session_id}")


def _first_word(text: str) -> str:
    return "".join(text.split(maxsplit=1)[:1])


def _looks_like_command(word: str) -> bool:
    """`/modle` does; `/tmp` and `/etc/hosts` are paths."""
    return word == "/" or (bool(re.fullmatch(r"/[\w-]+", word)) and not os.path.exists(word))
