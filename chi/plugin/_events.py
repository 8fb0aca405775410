"""The events that only plugins receive, and the table of all events, the engine's included."""

from __future__ import annotations

from chi.engine.hooks import (
    AfterGeneration,
    AfterToolCall,
    BeforeGeneration,
    BeforeToolCall,
    BeforeTurn,
    Hookable,
)


class SessionStart(Hookable, name="session_start"):
    """Fired before the first turn that this process runs."""


class GenerationProgress(Hookable, name="generation_progress"):
    """Fired while a reply streams, after 2,000 new characters or a second."""

    iteration: int
    # The text that is new since the last of these events.
    thinking: str
    text: str
    # Totals for this reply.
    thinking_chars: int
    text_chars: int
    elapsed_ms: int


class AfterTurn(Hookable, name="after_turn"):
    """Fired after a turn that completed or was canceled, but not after one that failed."""

    # completed or canceled
    status: str
    # The answer as earlier hooks presented it. It is empty if the turn had no answer.
    display: str = ""
    _presented: bool = False

    def present(self, text: str) -> None:
        """Save `text` beside the answer as its `display`. The model never sees it."""
        self.display, self._presented = str(text), True


class SessionEnd(Hookable, name="session_end"):
    """Fired after every `after_turn`, since any turn may be the session's last."""


EVENTS: dict[str, type[Hookable]] = {
    kind.name: kind
    for kind in (
        *(SessionStart, BeforeTurn, BeforeGeneration, GenerationProgress, AfterGeneration),
        *(BeforeToolCall, AfterToolCall, AfterTurn, SessionEnd),
    )
}
