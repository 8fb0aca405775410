"""The menu and one-line field that replace the draft while a question is open."""

from __future__ import annotations

import time

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings
from prompt_toolkit.layout import BufferControl, Window

from chi.client.view.answers import dismissal
from chi.client.view.conversation import Conversation
from chi.core.errors import UsageError
from chi.core.questions import Question
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import PROMPT_MARK, flat
from chi.frontends.terminal.keyboard import lone_escape
from chi.frontends.terminal.lines import Line, clip
from chi.frontends.terminal.menu import Menu
from chi.frontends.terminal.screen import Screen


class QuestionBox:
    def __init__(self, conversation: Conversation, screen: Screen) -> None:
        self._conversation, self._screen = conversation, screen
        self._menu = Menu(Question(""))
        self._problem = ""
        self.is_open = False
        self.answered_at = 0.0
        self.buffer = Buffer(multiline=False, on_text_changed=self._forget_problem)
        self.window = Window(
            BufferControl(self.buffer),
            height=1,
            get_line_prefix=lambda *_: [(styles.PROMPT, PROMPT_MARK)],
        )
        self.keys = ConditionalKeyBindings(self._bindings(), has_focus(self.buffer))

    def show(self, question: Question | None) -> bool:
        """Show `question`, or close if it is None. Returns whether anything changed."""
        if question is (self._menu.question if self.is_open else None):
            return False
        self.is_open, self._problem = question is not None, ""
        self.buffer.reset()
        if question:
            self._menu = Menu(question)
        return True

    def rows(self) -> list[Line]:
        height = max(self._screen.size.rows - 4, 1)
        return self._menu.rows(self.buffer.text, self._screen.width(), height)

    def footer(self) -> Line:
        style, text = (
            (styles.BAD, self._problem) if self._problem else (styles.DIM, self._menu.keys)
        )
        return clip([(style, f"  {flat(text)}")], self._screen.width())

    def is_showing(self, question: Question) -> bool:
        return self.is_open and self._menu.question.id == question.id

    def dismiss(self) -> None:
        self._conversation.answer(dismissal(self._menu.question))

    def _forget_problem(self, _: Buffer) -> None:
        self._problem = ""

    def _accept(self) -> None:
        typed, waiting = self.buffer.text, self._conversation.state.question
        if not (waiting and self.is_showing(waiting)):
            return  # The question on screen has been answered, and the next is not yet drawn.
        self.answered_at = time.monotonic()
        try:
            if self._conversation.names_command(typed):
                self._conversation.submit(typed)
            else:
                self._conversation.answer(self._menu.answer(typed))
        except UsageError as error:
            self._problem = str(error)
        else:
            self.buffer.reset()

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        ticks = Condition(lambda: self._menu.question.multi_select and not self.buffer.text)
        for key in ("up", "c-p", "s-tab"):
            keys.add(key)(lambda _: self._menu.move(-1))
        for key in ("down", "c-n", "tab"):
            keys.add(key)(lambda _: self._menu.move(1))
        keys.add(" ", filter=ticks)(lambda _: self._menu.toggle())
        keys.add("enter")(lambda _: self._accept())
        keys.add("escape", filter=lone_escape, eager=True)(lambda _: self.dismiss())
        return keys
