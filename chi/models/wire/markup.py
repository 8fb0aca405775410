"""Reasoning and tool calls that a model wrote into its text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from chi.core.messages import ToolCall
from chi.models.types import ToolSpec
from chi.models.wire.leaked_calls import CALL_OPENERS, read_call

THINK_TAGS = {"<think>": "</think>", "<|channel>thought": "<channel|>"}
# Each failed parse may read to the end of the text, so a limit keeps the total time linear.
_MAX_FALSE_OPENERS = 32


class Quoting:
    """Follows Markdown code spans and fences, inside which a tag is only text."""

    def __init__(self) -> None:
        self._opener = ""
        self._opened_on_this_line = False
        self._line_is_blank = True

    def advance(self, text: str) -> None:
        """Scan more text, which must not end in the middle of a run of backticks."""
        for token in re.findall(r"`+|~+|\n|[^`~\n]+", text):
            if token == "\n":
                if self._line_is_blank and len(self._opener) < 3:
                    self._opener = ""
                self._line_is_blank, self._opened_on_this_line = True, False
            elif not token.isspace():
                if token[0] in "`~":
                    self._mark(token)
                self._line_is_blank = False

    def hides(self, tag: str) -> bool:
        """Whether `tag`, if it came next, would be inside code."""
        if tag in THINK_TAGS.values() and self._line_is_blank:
            return len(self._opener) >= 3  # One stray backtick must not swallow the answer.
        return bool(self._opener)

    def _mark(self, run: str) -> None:
        if not self._opener:
            if run[0] == "`" or (len(run) >= 3 and self._line_is_blank):
                self._opener, self._opened_on_this_line = run, True
        elif len(self._opener) < 3:
            if run == self._opener:
                self._opener = ""
            elif len(run) >= 3 and self._line_is_blank:
                self._opener, self._opened_on_this_line = run, True
        elif run.startswith(self._opener) and (self._line_is_blank or self._opened_on_this_line):
            self._opener = ""


def any_of(tags: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, tags)))


def parse_markup(
    text: str, tools: Sequence[ToolSpec] | None
) -> tuple[str, str, tuple[ToolCall, ...]]:
    """Split a complete reply into its answer, its reasoning and its calls, which have no ids.

    Only calls to `tools` count; None accepts any name.
    """
    if "<" not in text:
        return text.strip(), "", ()
    thinking, text = _split_thinking(text.lstrip())
    calls: list[ToolCall] = []
    if tools is None or tools:
        text, calls = _take_calls(text, tools)
    return text.strip(), thinking.strip(), tuple(calls)


def _split_thinking(text: str) -> tuple[str, str]:
    for opener, closer in THINK_TAGS.items():
        if text.startswith(opener):
            text = text.removeprefix(opener)
            for _, start, end in _scan(text, (closer,), None):
                return text[:start], text[end:]
            return text.partition(closer)[::2]
    if "</think>" in text:
        # With no opening tag, the chat template opened the block. That doesn't hold if this tag
        # follows a `<think>`, or is inside a call's arguments.
        for found, start, end in _scan(text, ("<think>", "</think>", *CALL_OPENERS), None):
            if found == "</think>":
                return text[:start], text[end:]
            if found == "<think>":
                break
    return "", text


def _take_calls(text: str, tools: Sequence[ToolSpec] | None) -> tuple[str, list[ToolCall]]:
    kept, calls, position = [], [], 0
    for found, start, end in _scan(text, CALL_OPENERS, tools):
        if isinstance(found, ToolCall):
            kept.append(text[position:start])
            calls.append(found)
            position = end
    return "".join(kept) + text[position:], calls


def _scan(
    text: str, tags: Sequence[str], tools: Sequence[ToolSpec] | None
) -> Iterator[tuple[str | ToolCall, int, int]]:
    """Yield each tag outside code, with its span. A call's opening tag yields the whole call."""
    pattern, quoting = any_of(tags), Quoting()
    read = position = false_openers = 0
    while found := pattern.search(text, position):
        quoting.advance(text[read : found.start()])
        read, position = found.span()
        if quoting.hides(found[0]):
            continue
        if found[0] not in CALL_OPENERS:
            yield found[0], read, position
        elif false_openers < _MAX_FALSE_OPENERS and (leaked := read_call(text, read, tools)):
            yield leaked[0], read, leaked[1]
            read = position = leaked[1]
        else:
            false_openers += 1
