"""A cell's result, and the clock that limits its time."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple


class TaskState(NamedTuple):
    """A Task that the model has not collected."""

    name: str
    done: bool
    error: str


class Cell(NamedTuple):
    # The start and end of the output, and its full length.
    stdout: str = ""
    printed: int = 0
    stderr: str = ""
    raised: bool = False
    answer: str = ""
    ready: bool = False
    # A preview of the `answers` dict.
    stored: str = ""
    variables: tuple[str, ...] = ()
    # Variables that this cell made too large to look at.
    large: tuple[str, ...] = ()
    tasks: tuple[TaskState, ...] = ()
    # How many Tasks the cell started.
    calls: int = 0
    # True if the cell left threads running.
    threads: bool = False

    @classmethod
    def from_frame(cls, frame: Mapping[str, Any]) -> Cell:
        """Parse a result. It comes from the model's process, so every field's type is forced."""
        plain = {
            name: type(default)(frame[name])
            for name, default in cls._field_defaults.items()
            if not isinstance(default, tuple)
        }
        return cls(
            **plain,
            variables=tuple(map(str, frame["variables"])),
            large=tuple(map(str, frame["large"])),
            tasks=tuple(
                TaskState(str(task["var"] or task["id"]), bool(task["done"]), str(task["error"]))
                for task in frame["tasks"]
            ),
        )


class CellClock:
    """Counts the time that a cell computes, and not the time that it awaits sub-calls."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._paused = False
        self._changed = time.monotonic()

    @property
    def spent(self) -> float:
        return self._spent + self.silent

    @property
    def silent(self) -> float:
        """The seconds that the cell has computed since its last message."""
        return 0 if self._paused else time.monotonic() - self._changed

    def note(self, paused: bool) -> None:
        self._spent, self._paused, self._changed = self.spent, paused, time.monotonic()
