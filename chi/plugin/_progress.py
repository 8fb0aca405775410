"""Live trees that show what a plugin is doing."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Self

from chi.core import events

_numbers = itertools.count(1)


class Progress:
    """One node of a tree. As a `with` block, it ends as done, or as failed on an exception."""

    def __init__(
        self,
        emit: Callable[[events.Event], None],
        label: str,
        detail: str,
        parent: str | None,
        kind: str = "node",
    ) -> None:
        self._emit = emit
        self._id = f"{kind}-{next(_numbers)}"
        self._parent = parent
        self._label = label
        self._detail = detail
        self._state = "running"
        self.update()

    def child(self, label: str, detail: str = "") -> Progress:
        return Progress(self._emit, label, detail, self._id)

    def update(self, detail: str | None = None, *, label: str | None = None) -> None:
        """Update the node. `detail` is a few short facts after the label, such as a count."""
        self._detail = self._detail if detail is None else detail
        self._label = self._label if label is None else label
        self._emit(
            events.Progress(
                self._id, self._parent, str(self._label), self._state, str(self._detail)
            )
        )

    def done(self, detail: str | None = None) -> None:
        self._end("done", detail)

    def fail(self, detail: str | None = None) -> None:
        self._end("error", detail)

    def _end(self, state: str, detail: str | None) -> None:
        if self._state == "running":
            self._state = state
            self.update(detail)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end("done" if kind is None else "error", None)
