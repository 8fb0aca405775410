"""A question as a menu: move with the arrows, or type a number, a label, `y`, `n` or words."""

from __future__ import annotations

from contextlib import suppress

from chi.client.view.answers import typed_answer
from chi.core.errors import UsageError
from chi.core.questions import Answer, Question
from chi.frontends.terminal import styles
from chi.frontends.terminal.lines import Line, clip, paragraphs, spelled_out


class Menu:
    def __init__(self, question: Question) -> None:
        self.question = question
        # An approval starts on its last option, so that a stray Enter denies.
        self._at = len(question.options) - 1 if question.kind == "approval" else 0
        self._ticked: set[int] = set()

    def move(self, step: int) -> None:
        self._at = (self._at + step) % max(len(self.question.options), 1)

    def toggle(self) -> None:
        self._ticked ^= {self._at}

    def answer(self, typed: str) -> Answer:
        options = self.question.options
        ticked = tuple(options[index] for index in sorted(self._ticked))
        if ticked:
            return Answer(ticked, typed.strip())
        if typed.strip() or not options:
            return typed_answer(self.question, typed)
        return Answer((options[self._at],))

    def rows(self, typed: str, width: int, height: int) -> list[Line]:
        """Render the options, marking those that Enter would choose."""
        options = self.question.options
        marked = options[self._at : self._at + 1]
        if typed.strip():
            marked = ()
            with suppress(UsageError):
                marked = typed_answer(self.question, typed).selected
        drawn = [self._option(index, label in marked, width) for index, label in enumerate(options)]
        if sum(map(len, drawn)) <= height:
            return [row for rows in drawn for row in rows]
        start = max(0, min(self._at - height // 2, len(drawn) - height))
        return [clip(rows[0], width) for rows in drawn[start : start + height]]

    def listing(self, width: int) -> list[Line]:
        """Render the options for a terminal that has no arrow keys."""
        indexes = range(len(self.question.options))
        return [row for index in indexes for row in self._option(index, False, width)]

    def _option(self, index: int, marked: bool, width: int) -> list[Line]:
        box = ("[x] " if index in self._ticked else "[ ] ") if self.question.multi_select else ""
        style = styles.PROMPT if marked else styles.PLAIN
        lead = [(style, f"{'❯' if marked else ' '} {index + 1}. {box}")]
        return paragraphs(spelled_out(self.question.options[index]), width, style, lead)

    @property
    def keys(self) -> str:
        question = self.question
        if question.kind == "approval":
            return "↑↓ Enter · or type y, a number, or n; and a reason · Esc denies"
        moves = "↑↓ Space Enter" if question.multi_select else "↑↓ Enter"
        words = "an answer" if question.allow_freeform or not question.options else "a number"
        escape = "stops" if question.kind == "continue" else "skips"
        return f"{moves} · or type {words} · Esc {escape}"
