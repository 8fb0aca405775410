"""What the turn loop, session commands and plugins are handed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from chi.runtime import SessionHost

if TYPE_CHECKING:
    from chi.engine.commands import Command
    from chi.engine.hooks import Hooks
    from chi.engine.toolbox import Toolbox


class Host(SessionHost, Protocol):
    @property
    def hooks(self) -> Hooks: ...

    @property
    def tools(self) -> Toolbox: ...

    @property
    def commands(self) -> dict[str, Command]:
        """By name, slash included."""
