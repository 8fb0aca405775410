"""The editor for the draft message, with pastes, history, completion and `$EDITOR`."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_completions, has_focus
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, Window
from prompt_toolkit.layout.processors import TabsProcessor
from prompt_toolkit.widgets import SearchToolbar

from chi.client.mentions import mention_images
from chi.core.text import plural
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import PROMPT_MARK, flat
from chi.frontends.terminal.keyboard import lone_escape, pasted_text
from chi.frontends.terminal.lines import Line, cells, clip

# A longer paste is shown in the draft as a short label until it is sent.
_MAX_PASTE_LINES = 20
_MAX_PASTE_CHARS = 4000
_PASTE_LABEL = r"\[paste \d+: [^\]]+\]"
_RAW_PASTE_SECONDS = 0.05
_COMPLETION_ROWS = 8
_SHIFT_ENTER = "\x1b[27;2;13~"


class Editor:
    def __init__(
        self,
        history: History,
        completer: Completer,
        send: Callable[[str], None],
        height: Callable[[], int],
        folder: Callable[[], Path],
    ) -> None:
        self.typed_at = 0.0
        self._send, self._folder = send, folder
        self._pastes: dict[str, str] = {}
        self._raw_paste_until = 0.0
        self.buffer = Buffer(
            ThreadedCompleter(completer),
            history=history,
            tempfile_suffix=".md",
            complete_while_typing=True,
            on_text_insert=self._note_typing,
        )
        self.search = SearchToolbar(
            backward_search_prompt="  search history: ",
            forward_search_prompt="  search newer: ",
            ignore_case=True,
        )
        control = BufferControl(
            self.buffer,
            input_processors=[TabsProcessor(4, " ", " ")],
            search_buffer_control=self.search.control,
            preview_search=True,
        )
        self.window = Window(
            control,
            height=lambda: Dimension(min=1, max=height()),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [
                (styles.PROMPT, "  " if line or wraps else PROMPT_MARK)
            ],
        )
        self.keys = ConditionalKeyBindings(self._bindings(), has_focus(self.buffer))

    def put(self, text: str) -> None:
        """Put text before whatever is being typed."""
        # A leading space makes it all a message, so that the draft never reaches the shell.
        guard = " " if self.buffer.text and re.match(r"(/queue\s+)?!", text) else ""
        text = self._labelled(text) if len(text) > _MAX_PASTE_CHARS else text
        self.buffer.document = Document(guard + "\n".join(filter(None, [text, self.buffer.text])))

    def take(self) -> str:
        """Clear the draft, add it to the history and return it."""
        text = self._expanded()
        if text.strip() and self.buffer.history.get_strings()[-1:] != [text]:
            self.buffer.history.append_string(text)
        self.buffer.reset()
        return text

    def height(self, width: int, limit: int) -> int:
        return self.window.preferred_height(width + 1, limit).preferred

    def completion_rows(self, width: int, height: int) -> list[Line]:
        state = self.buffer.complete_state
        if state is None:
            return []
        height = min(height, _COMPLETION_ROWS)
        start = max(0, (state.complete_index or 0) - height + 1)
        shown = state.completions[start : start + height]
        column = max((cells(flat(item.display_text)) for item in shown), default=0)
        rows: list[Line] = []
        for item in shown:
            chosen, name = item is state.current_completion, flat(item.display_text)
            padding = " " * (column - cells(name) + 2)
            row = [
                (styles.PROMPT, f"❯ {name}") if chosen else (styles.PLAIN, f"  {name}"),
                (styles.DIM, padding + flat(item.display_meta_text)),
            ]
            rows.append(clip(row, width))
        return rows

    def _note_typing(self, _: Buffer) -> None:
        self.typed_at = time.monotonic()

    def _labelled(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _MAX_PASTE_LINES and len(text) <= _MAX_PASTE_CHARS:
            return text
        size = plural(lines, "line") if lines > 1 else f"{len(text):,} characters"
        label = f"[paste {len(self._pastes) + 1}: {size}]"
        self._pastes[label] = text
        return label

    def _expanded(self) -> str:
        return re.sub(_PASTE_LABEL, lambda at: self._pastes.get(at[0], at[0]), self.buffer.text)

    def _enter(self, event: KeyPressEvent) -> None:
        buffer = self.buffer
        if self._is_pasted(event) or event.data == _SHIFT_ENTER:
            buffer.insert_text("\n")
        elif buffer.complete_state and buffer.complete_state.current_completion:
            buffer.apply_completion(buffer.complete_state.current_completion)
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif (text := self.take()).strip():
            self._send(text)

    def _is_pasted(self, event: KeyPressEvent) -> bool:
        """Detect an Enter in an unmarked paste, by more keys arriving in the same instant."""
        if self.buffer.text.startswith(("/", "!")):
            return False
        following = (press.data for press in event.key_processor.input_queue)
        if any(key and key.isprintable() for key in following):
            self._raw_paste_until = time.monotonic() + _RAW_PASTE_SECONDS
        return time.monotonic() < self._raw_paste_until

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        buffer = self.buffer
        keys.add("enter")(self._enter)
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("escape", *"[13;2u")(lambda _: buffer.insert_text("\n"))
        closes_list = has_completions & lone_escape
        keys.add("escape", filter=closes_list, eager=True)(lambda _: buffer.cancel_completion())

        @keys.add(Keys.BracketedPaste)
        def paste(event: KeyPressEvent) -> None:
            text, before = pasted_text(event.data), buffer.document.text_before_cursor
            is_argument = before.startswith(("/", "!")) or before.endswith(("@", '@"'))
            if not is_argument and (mentions := mention_images(text, self._folder())) != text:
                text = (" " if before[-1:].strip() else "") + mentions
            buffer.insert_text(self._labelled(text))

        @keys.add("backspace")
        def erase(event: KeyPressEvent) -> None:
            before = buffer.document.text_before_cursor
            label = next((label for label in self._pastes if before.endswith(label)), "")
            buffer.delete_before_cursor(len(label) or max(event.arg, 1))

        @keys.add("tab")
        def complete(_: KeyPressEvent) -> None:
            state = buffer.complete_state
            if state is None:
                buffer.start_completion(select_first=True)
            elif len(state.completions) == 1:
                buffer.apply_completion(state.completions[0])
            else:
                buffer.complete_next()

        @keys.add("c-g")
        @keys.add("c-x", "c-e")
        def edit(_: KeyPressEvent) -> None:
            self._raw_paste_until = 0.0
            buffer.document = Document(self._expanded())
            buffer.open_in_editor()

        return keys
