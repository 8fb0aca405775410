"""The events that only plugins hear, and the table of all. The rest are the engine's points."""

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
    """Before the first turn that this process runs."""


class GenerationProgress(Hookable, name="generation_progress"):
    """While a reply streams: after 2,000 new characters or a second, whichever comes first."""

    iteration: int
    # What is new since the last of these events.
    thinking: str
    text: str
    # Totals for this reply.
    thinking_chars: int
    text_chars: int
    elapsed_ms: int


class AfterTurn(Hookable, name="after_turn"):
    """After a turn that completed or was canceled; not after one that failed."""

    # completed or canceled
    status: str
    # The answer as earlier hooks presented it; empty if the turn ended without one.
    display: str = ""
    _presented: bool = False

    def present(self, text: str) -> None:
        """Save `text` beside the answer as its `display`. The model never sees it."""
        self.display, self._presented = str(text), True


class SessionEnd(Hookable, name="session_end"):
    """After every `after_turn`, since a session may be left at any of them."""


EVENTS: dict[str, type[Hookable]] = {
    kind.name: kind
    for kind in (
        *(SessionStart, BeforeTurn, BeforeGeneration, GenerationProgress, AfterGeneration),
        *(BeforeToolCall, AfterToolCall, AfterTurn, SessionEnd),
    )
}
