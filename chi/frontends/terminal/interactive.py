"""The REPL on a terminal that can draw: a transcript, a live draft, menus and a status line."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial

from prompt_toolkit.application import in_terminal
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import ConditionalContainer, Layout

from chi.client.terminal_commands import KEYS
from chi.client.view.conversation import Conversation
from chi.client.view.items import ItemChange
from chi.client.view.threads import SessionOpener
from chi.config.load import load_config
from chi.core import events
from chi.core.errors import describe
from chi.core.questions import Question
from chi.core.text import plural
from chi.frontends.terminal import blocks, inline, styles
from chi.frontends.terminal.completer import DraftCompleter
from chi.frontends.terminal.editor import Editor
from chi.frontends.terminal.history import PersistentHistory
from chi.frontends.terminal.keyboard import lone_escape
from chi.frontends.terminal.lines import Line, clip
from chi.frontends.terminal.question_box import QuestionBox
from chi.frontends.terminal.screen import LiveArea, Screen, StrayOutput, rows_window
from chi.frontends.terminal.scrollback import Scrollback
from chi.frontends.terminal.status_line import SPIN_SECONDS, status_line

_FRAME_SECONDS = 1 / 30
_LONG_TURN_SECONDS = 10
# A question waits for this pause in typing before it takes the keyboard.
_TYPING_PAUSE_SECONDS = 1.0
# An approval waits this long after a send, so that a repeated key press can't answer it.
_REPEAT_SECONDS = 0.5
_HINT_SECONDS = 2
_WAITING_ROWS = 3
_TREE_KEYS = "↑↓ choose · Enter shows its timeline · Esc returns"
_APPROVAL_WAITS = "chi waits for your answer · Ctrl-Q shows the options and keeps your draft"


class Interactive:
    def __init__(self, sessions: SessionOpener) -> None:
        config = load_config()
        self._loop = asyncio.get_running_loop()
        self._shows_status = config.text("status.line") == "on"
        self._screen = Screen()
        self._scrollback = Scrollback(self._screen.width, self._screen.show)
        self.conversation = Conversation(sessions, self, self._post, KEYS, attended=True)
        self._state = self.conversation.state
        history = PersistentHistory(config, partial(self.conversation.notify, level="warning"))
        self._editor = Editor(
            history,
            DraftCompleter(self._state),
            self._submit,
            lambda: self._screen.size.rows // 2,
            lambda: self._state.cwd,
        )
        self._box = QuestionBox(self.conversation, self._screen)
        self._above: list[Line] = []
        self._below: list[Line] = []
        self._hint = ""
        self._requested_question = ""
        self._next_frame: asyncio.TimerHandle | None = None
        self._app = self._screen.application(
            self._layout(),
            merge_key_bindings(
                [self._editor.keys, self._box.keys, self._keys(), self._tree_keys()]
            ),
            before_render=lambda _: self._compose(),
            after_render=lambda _: self._screen.end_frame(),
        )

    async def run(self, session_id: str | None, prompt: str | None, prefill: str) -> None:
        def start() -> None:
            self._editor.put(prefill)
            self.conversation.open(session_id)
            if prompt:
                self.conversation.submit(prompt)

        for number in (signal.SIGTERM, signal.SIGHUP):
            self._loop.add_signal_handler(number, self.close)
        self._loop.set_exception_handler(
            lambda _, context: self._report(context.get("exception") or context["message"])
        )
        printed = StrayOutput(lambda line: self._post(partial(self.conversation.notify, line)))
        stray = printed if sys.stderr.isatty() else sys.stderr
        # Start after the first frame, so that the worker's start doesn't delay the prompt.
        self._loop.call_soon(start)
        try:
            with suppress(EOFError), redirect_stderr(stray), redirect_stdout(printed):
                await self._app.run_async(set_exception_handler=False)
        finally:
            self._editor.take()  # This saves an unsent draft to the history.
            with suppress(OSError):
                self._screen.print_waiting()

    def present(self, event: events.Event, changes: Sequence[ItemChange]) -> None:
        match event:
            case events.Attached():
                self._scrollback.greet(event)
            case events.TurnEnded(seconds=seconds, status=status):
                if seconds >= _LONG_TURN_SECONDS and status != "canceled":
                    self._screen.ring()
            case events.TurnStarted():
                # Load the Markdown parser while the model thinks, so its first words aren't
                # delayed.
                threading.Thread(target=inline.parser, daemon=True).start()
            case events.QuestionAsked():
                self._screen.ring()
        self._scrollback.draw(changes)
        is_delta = isinstance(event, events.TextDelta | events.ThinkingDelta | events.Progress)
        self._draw_within(_FRAME_SECONDS if is_delta else 0)

    def hand_back(self, text: str) -> None:
        self._editor.put(text)
        self._draw_within(0)

    def copy(self, text: str) -> None:
        from chi.frontends.terminal import clipboard

        async def copy() -> None:
            self._screen.send(clipboard.copy_sequence(text))
            size = plural(text.count("\n") + 1, "line")
            is_sure = await asyncio.to_thread(clipboard.copy_by_programs, text)
            caveat = "" if is_sure else ", if this terminal lets programs do that"
            self.conversation.notify(f"copied the last answer ({size}){caveat}")

        self._app.create_background_task(copy())

    def clear(self) -> None:
        self._app.renderer.clear()

    def choose_session(self) -> None:
        from chi.frontends.terminal.picker import Picker

        async def choose() -> None:
            async with in_terminal():
                chosen = await Picker(self._screen, self._state.session_id).run()
            if chosen and chosen != self._state.session_id:
                self.conversation.open(chosen)

        self._app.create_background_task(choose())

    def _view_outputs(self) -> None:
        from chi.frontends.terminal.output_viewer import OutputViewer

        async def view() -> None:
            async with in_terminal():
                await viewer.run()

        viewer = OutputViewer(self._screen, self.conversation.transcript)
        if viewer.is_empty:
            self.conversation.notify("no tool has run yet")
        else:
            self._app.create_background_task(view())

    def close(self, error: Exception | None = None) -> None:
        if self._app.is_done or not self._app.is_running:
            return
        if error:
            self._app.exit(exception=error)
        else:
            self._app.exit()

    def _post(self, action: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has already closed.
            self._loop.call_soon_threadsafe(action)

    def _report(self, problem: BaseException | str) -> None:
        """Show an error from drawing or a key handler, instead of ending the REPL."""
        text = describe(problem) if isinstance(problem, BaseException) else problem
        self._scrollback.draw(self.conversation.transcript.apply(events.Notice(text, "error")))
        self._draw_within(1)

    def _submit(self, text: str) -> None:
        self._hint = ""
        self.conversation.submit(text)

    def _draw_within(self, seconds: float) -> None:
        due = self._loop.time() + seconds
        if self._next_frame is None or due < self._next_frame.when():
            if self._next_frame:
                self._next_frame.cancel()
            self._next_frame = self._loop.call_at(due, self._draw)

    def _draw(self) -> None:
        self._next_frame = None
        self._app.invalidate()

    def _layout(self) -> Layout:
        asking = Condition(lambda: self._box.is_open)
        area = LiveArea(
            [
                rows_window(lambda: self._above),
                ConditionalContainer(self._box.window, asking),
                ConditionalContainer(self._editor.window, ~asking),
                self._editor.search,
                rows_window(lambda: self._below),
            ]
        )
        return Layout(area, self._editor.window)

    def _compose(self) -> None:
        """Lay out one frame. Only a busy session schedules another, so idling costs nothing."""
        self._follow_question()
        width, height = self._screen.width(), self._screen.size.rows
        room = max(height - height // 2 - 2, 1)
        if self._box.is_open:
            self._above, self._below = [[], *self._box.rows()], [self._box.footer()]
        else:
            completions = self._editor.completion_rows(width, room)
            self._below = completions or self._footer_rows()
            waiting = [*self._waiting_rows(), []]
            room = max(height - 2 - len(self._below) - self._editor.height(width, height), 1)
            self._above = [*self._scrollback.preview(room - len(waiting)), *waiting][-room:]
        if not self._box.is_open and (self.conversation.busy or self._state.question):
            self._draw_within(SPIN_SECONDS)
        self._screen.begin_frame(self._app)

    def _follow_question(self) -> None:
        question = self._state.question
        if question and not self._box.is_showing(question) and self._must_wait(question):
            question = None
        if self._box.show(question):
            self._app.layout.focus(self._box.window if question else self._editor.window)

    def _must_wait(self, question: Question) -> bool:
        """Whether to delay a question, because the next keys may be meant for the draft."""
        if question.id == self._requested_question:
            return False
        if self._app.layout.is_searching:
            return True
        has_draft = bool(self._editor.buffer.text)
        pause = time.monotonic() - max(self._editor.typed_at, self._box.answered_at)
        if question.kind in ("question", "continue") and "plan" not in question.extra:
            return has_draft and pause < _TYPING_PAUSE_SECONDS
        # This answer grants something, so wait while there is any draft, however long the pause.
        return has_draft or pause < _REPEAT_SECONDS

    def _request_question(self) -> None:
        if self._state.question:
            self._requested_question = self._state.question.id

    def _waiting_rows(self) -> list[Line]:
        rows: list[Line] = []
        last_typed = self.conversation.last_typed_waiting
        for item in self._state.queued.values():
            when = "at the next step" if item["steers"] and self._state.running else "queued"
            hint = " · ↑ takes it back" if item["id"] == last_typed else ""
            row = [(styles.DIM, f"↳ {when}: {blocks.flat(item['text'])}")]
            rows.append([*clip(row, max(self._screen.width() - len(hint), 8)), (styles.DIM, hint)])
        return [[], *blocks.shortened(rows, _WAITING_ROWS)] if rows else []

    def _footer_rows(self) -> list[Line]:
        if self._state.question and self._editor.buffer.text:
            return [clip([(styles.PROMPT, f"  {_APPROVAL_WAITS}")], self._screen.width())]
        return [self._status()] if self._shows_status else []

    def _status(self) -> Line:
        activity, conversation = self._state.activity(), self.conversation
        if not activity and conversation.busy:
            command = next(filter(conversation.names_command, conversation.pending.values()), None)
            activity = f"running {command[:30]}" if command else "starting"
        advice = _TREE_KEYS if self._scrollback.tree.selected else "" if activity else self._hint
        if advice:
            return clip([(styles.DIM, f"  {advice}")], self._screen.width())
        idle_hint = "" if conversation.has_content else "/help"
        hint = "Esc stops" if activity else idle_hint if conversation.connected else "no worker"
        return status_line(self._state.status, activity, hint, self._screen.width())

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        has_input = has_focus(self._editor.buffer) | has_focus(self._box.buffer)
        is_empty = Condition(lambda: not self._app.current_buffer.text)
        keys.add("c-d", filter=has_input & is_empty)(lambda _: self.conversation.detach())
        keys.add("c-o")(lambda _: self._view_outputs())
        keys.add("c-t")(lambda _: self._scrollback.show_last_thinking())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        conversation = self.conversation
        drafting = has_focus(self._editor.buffer) & ~has_completions
        has_waiting = Condition(lambda: bool(conversation.last_typed_waiting))
        keys.add("c-q", filter=drafting)(lambda _: self._request_question())
        keys.add("s-tab", filter=drafting)(lambda _: conversation.next_approval_mode())
        keys.add("up", filter=drafting & is_empty & has_waiting)(lambda _: conversation.take_back())
        can_stop = drafting & lone_escape & Condition(lambda: conversation.busy)
        keys.add("escape", filter=can_stop, eager=True)(lambda _: conversation.cancel("user"))
        can_rewind = drafting & is_empty & Condition(lambda: not conversation.busy)
        keys.add("escape", "escape", filter=can_rewind)(lambda _: conversation.submit("/rewind"))

        @keys.add("c-c", filter=has_input)
        @keys.add(Keys.SIGINT)
        def interrupt(_: KeyPressEvent) -> None:
            if self.conversation.busy:
                self.conversation.cancel()
            elif self._box.is_open:
                self._box.dismiss()
            elif self._editor.take():
                self._hint = ""
            elif self._hint:
                self.conversation.detach()
            else:
                self._hint = "Ctrl-C again, Ctrl-D or /exit leaves"
                self._loop.call_later(_HINT_SECONDS, self._drop_hint)

        return keys

    def _tree_keys(self) -> KeyBindings:
        """Bind the keys of the progress tree, which Ctrl-R focuses while it is on screen."""
        keys, scrollback = KeyBindings(), self._scrollback
        drafting = has_focus(self._editor.buffer)
        shown = drafting & Condition(lambda: scrollback.tree.is_shown)
        inside = drafting & Condition(lambda: scrollback.tree.selected is not None)
        keys.add("c-r", filter=shown)(lambda _: scrollback.tree.move(1))
        keys.add("up", filter=inside)(lambda _: scrollback.tree.move(-1))
        keys.add("down", filter=inside)(lambda _: scrollback.tree.move(1))
        keys.add("enter", filter=inside)(lambda _: scrollback.show_timeline())

        @keys.add("escape", filter=inside, eager=True)
        def leave(_: KeyPressEvent) -> None:
            scrollback.tree.selected = None

        return keys

    def _drop_hint(self) -> None:
        self._hint = ""
        self._draw_within(0)
