"""The REPL a line at a time, for pipes and for terminals that can't draw."""

from __future__ import annotations

import queue
import select
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from chi.client.view.answers import typed_answer
from chi.client.view.conversation import Conversation
from chi.client.view.items import Answer, Grew, ItemChange, Thinking
from chi.client.view.threads import SessionOpener
from chi.core import events
from chi.core.errors import UsageError
from chi.core.files import decode_text
from chi.core.text import well_formed
from chi.frontends.terminal.lines import Line, text_of
from chi.frontends.terminal.menu import Menu
from chi.frontends.terminal.scrollback import Scrollback

_QUESTION_WAITS = 3
_INTERRUPTED = 130
_MAX_LINE_LENGTH = 8 * 1024 * 1024


class Plain:
    """Reads each line of input as a message, once the previous one has been handled.

    If stdout isn't a terminal, it gets only answers and command output, and stderr gets the rest.
    """

    def __init__(self, sessions: SessionOpener) -> None:
        self._actions: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._typed_at_terminal = sys.stdin is not None and sys.stdin.isatty()
        self.conversation = Conversation(
            sessions, self, self._actions.put, attended=self._typed_at_terminal
        )
        self._state = self.conversation.state
        self._piped = not sys.stdout.isatty()
        self._side = sys.stderr if self._piped else sys.stdout
        self._scrollback = Scrollback(self._width, self._show)
        self._reading = self._input_ended = self._closed = False
        self._answered = self._typed = ""
        # Lines typed before a question was shown are messages, not answers. These flags say whether
        # such lines are waiting, and whether the line being read is one.
        self._lines_wait = self._typed_ahead = False
        self._wants_line = threading.Semaphore(0)
        self._code = 0

    def run(self, session_id: str | None, prompt: str | None) -> int:
        threading.Thread(target=self._read, daemon=True).start()
        self.conversation.open(session_id)
        if prompt:
            self.conversation.submit(prompt)
        while not self._closed:
            try:
                self._go_on()
                self._actions.get()()
            except KeyboardInterrupt:
                self._interrupt()
        return self._code

    def present(self, event: events.Event, changes: Sequence[ItemChange]) -> None:
        match event:
            case events.Notice(level="error") | events.CommandFinished(failed=True):
                self._answered = ""
                self._fail()
            case events.TurnEnded(status="failed" | "no_answer" | "canceled"):
                self._fail()
            case events.WorkerLeft(reason="gone" | "error" | "stopped"):
                self._fail()
            case events.TurnStarted(origin="client") if self._piped or self._is_ours(event.prompt):
                return
            case events.Attached() if not self._piped:
                self._scrollback.greet(event)
            case events.TurnEnded(status="answered", text=text) if self._piped and text:
                print(well_formed(text), flush=True)
            case events.CommandFinished(text=text) if self._piped:
                if text:
                    print(well_formed(text), flush=True)
                return
            case events.OutputDelta():
                return
        self._scrollback.draw(one for one in changes if not (self._piped and _is_model_text(one)))
        if isinstance(event, events.QuestionAsked) and self._state.question:
            self._lines_wait = self._typed_at_terminal and _has_input()
            self._show(Menu(self._state.question).listing(self._width()))

    def hand_back(self, text: str) -> None:
        """Do nothing, as there is no draft. `/retry` sends a rolled-back message again."""

    def choose_session(self) -> None:
        from chi.frontends.terminal.picker import arrange, entry_row, session_list

        entries = arrange(session_list(all_projects=False), "")
        self._show([entry_row(entry, self._state.session_id) for entry in entries])
        self.conversation.notify("/sessions ID moves to one")

    def copy(self, text: str) -> None:
        from chi.frontends.terminal.clipboard import copy_by_programs

        if copy_by_programs(text):
            self.conversation.notify("copied the last answer")
        else:
            self.conversation.notify("no clipboard here; /export writes a file", "error")

    def clear(self) -> None:
        """Do nothing, because this front end writes no escape sequences."""

    def close(self, error: Exception | None = None) -> None:
        self._closed = True
        if error:
            raise error

    def _is_ours(self, prompt: str) -> bool:
        """Whether the prompt was typed here, in which case the terminal has echoed it already."""
        return self._typed_at_terminal and prompt.strip() == self._typed.strip()

    def _fail(self) -> None:
        """Set a failing exit code for a script. A person at a terminal has seen the failure."""
        if self._piped or not self._typed_at_terminal:
            self._code = self._code or 1

    def _width(self) -> int:
        return max(shutil.get_terminal_size().columns - 1, 8) if self._side.isatty() else 10_000

    def _show(self, rows: list[Line]) -> None:
        for row in rows:
            print(text_of(row), file=self._side, flush=True)

    def _go_on(self) -> None:
        question = self._state.question
        asking = question is not None and question.id != self._answered
        held = not asking and (self.conversation.busy or question is not None)
        if self._reading or held or self.conversation.leaving:
            return
        if self._input_ended:
            if question and asking:
                self._code = _QUESTION_WAITS
                how = question.answer_command(self._state.session_id)
                print(f"answer it: {how}", file=sys.stderr, flush=True)
            self.conversation.detach()
            return
        if self._typed_at_terminal:
            self._typed_ahead = self._lines_wait and _has_input()
            self._lines_wait = self._typed_ahead
            print("\n> ", end="", file=self._side, flush=True)
        self._reading = True
        self._wants_line.release()

    def _read(self) -> None:
        # A thread blocked on sys.stdin would hold its lock and delay the exit.
        with suppress(OSError), open(0, "rb", closefd=False) as stdin:
            while self._wants_line.acquire() and (line := stdin.readline(_MAX_LINE_LENGTH)):
                self._actions.put(partial(self._take, line))
                if len(line) == _MAX_LINE_LENGTH:
                    break  # The line is too long, and its rest must not be read as a message.
        self._actions.put(partial(self._take, b""))

    def _take(self, line: bytes) -> None:
        self._reading, self._input_ended = False, not line
        text, question = decode_text(line).rstrip("\n"), self._state.question
        is_message = self._typed_ahead or self.conversation.names_command(text)
        if line and question and not is_message:
            try:
                self.conversation.answer(typed_answer(question, text))
                self._answered = question.id
            except UsageError as error:
                self.conversation.notify(str(error), "error")
        elif text.strip():
            self._typed = text
            self.conversation.submit(text)

    def _interrupt(self) -> None:
        self._closed = self._code == _INTERRUPTED  # A second Ctrl-C doesn't wait.
        if was_busy := self.conversation.busy:
            self.conversation.cancel()
        if not (was_busy and self._typed_at_terminal):
            self._code = _INTERRUPTED
            self.conversation.detach()


def _has_input() -> bool:
    return bool(select.select([0], [], [], 0)[0])


def _is_model_text(change: ItemChange) -> bool:
    return isinstance(change, Grew | Thinking | Answer)
