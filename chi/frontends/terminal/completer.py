"""Completion in the draft."""

from __future__ import annotations

from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from chi.client.view.completions import Completions
from chi.client.view.state import SessionState


class DraftCompleter(Completer):
    def __init__(self, state: SessionState) -> None:
        self._completions = Completions(state)

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        word, choices = self._completions.after(document.text_before_cursor)
        return (Completion(text, -len(word), display_meta=about) for text, about in choices)
