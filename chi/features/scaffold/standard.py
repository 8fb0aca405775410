"""A standard call that stands for a lean one, with what the model is to read and do after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from chi.core.errors import ToolError
from chi.models.types import ToolSpec


class Expected(NamedTuple):
    """The next reply is held to these calls: at once, or only if it begins to talk instead."""

    calls: Sequence[ToolSpec] = ()
    at_once: bool = True


class Standard(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    # What the model reads before and after the result.
    before: str = ""
    after: str = ""
    # Takes the place of the result's own text, if the call succeeds.
    report: str = ""
    then: Expected = Expected()


class NeedsCallError(ToolError):
    """The problem has one cure, which the next reply is held to."""

    def __init__(self, problem: str, cure: ToolSpec) -> None:
        super().__init__(problem)
        self.then = Expected([cure])
