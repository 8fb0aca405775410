"""Deciding what to show of a reply while it streams. `parse_markup` makes the final decision."""

from __future__ import annotations

import io

from chi.core.events import EventSink, TextDelta, TextDiscarded, ThinkingDelta
from chi.models.wire.leaked_calls import CALL_OPENERS
from chi.models.wire.markup import THINK_TAGS, Quoting, any_of


class LiveText:
    """Separates reasoning from the answer, and stops showing text where a tool call may begin."""

    def __init__(self, emit: EventSink, *, calls_possible: bool) -> None:
        self._emit = emit
        self._call_openers = CALL_OPENERS if calls_possible else ()
        self._shown = io.StringIO()
        self._undecided = ""
        self._at_start = True
        self._holding = False
        self._enter(thinking=False, tags=("<think>", "</think>", *self._call_openers))

    def feed(self, piece: str) -> None:
        if self._holding:
            return
        text, self._undecided = self._undecided + piece, ""
        if self._at_start:
            text = self._open(text.lstrip())
        position = 0
        while found := self._pattern.search(text, position):
            self._show(text[position : found.start()])
            position = found.end()
            self._on_tag(found[0])
            if self._holding:
                return
        rest = text[position:]
        cut = rest.rfind("<")
        if cut >= 0 and any(tag.startswith(rest[cut:]) for tag in self._tags):
            rest, self._undecided = rest[:cut], rest[cut:]
        self._show(rest)

    def settle(self, answer: str) -> None:
        """Make what has been shown equal the final answer."""
        shown = self._shown.getvalue()
        if shown.rstrip() == answer:
            return
        if not answer.startswith(shown):
            self._emit(TextDiscarded("thinking"))
            shown = ""
        if answer:
            self._emit(TextDelta(answer[len(shown) :]))

    def _enter(self, *, thinking: bool, tags: tuple[str, ...]) -> None:
        self._thinking, self._tags = thinking, tags
        self._pattern = any_of(tags or ("<think>",))
        self._quoting = Quoting()
        # Text that has been shown, but not yet scanned for code spans. That waits until a tag
        # appears.
        self._unread = io.StringIO()

    def _open(self, text: str) -> str:
        for opener, closer in THINK_TAGS.items():
            if text.startswith(opener):
                self._at_start = False
                self._enter(thinking=True, tags=(closer,))
                return text.removeprefix(opener)
            if opener.startswith(text):
                self._undecided = text
                return ""
        self._at_start = False
        return text

    def _on_tag(self, tag: str) -> None:
        self._quoting.advance(self._unread.getvalue())
        self._unread = io.StringIO()
        if tag not in self._tags or self._quoting.hides(tag):
            self._show(tag)
        elif tag in CALL_OPENERS:
            self._holding = True
        elif tag == "<think>":
            self._tags = self._call_openers
            self._show(tag)
        else:
            if shown := self._shown.getvalue():
                self._emit(TextDiscarded("thinking"))
                self._emit(ThinkingDelta(shown))
                self._shown = io.StringIO()
            self._enter(thinking=False, tags=self._call_openers)

    def _show(self, text: str) -> None:
        self._unread.write(text)
        if not self._thinking and not self._shown.tell():
            text = text.lstrip()
        if text and self._thinking:
            self._emit(ThinkingDelta(text))
        elif text:
            self._shown.write(text)
            self._emit(TextDelta(text))
