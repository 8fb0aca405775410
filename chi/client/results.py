"""The results of sending and waiting. They avoid `dataclass`, which is slow to import."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

_EXIT_CODES = {"answered": 0, "command": 0, "not_continued": 0, "question": 3, "running": 4}


class _Result:
    """What the outcome of a wait and the result of a batch's item have in common."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = dict(data)
        self.status: str = data["status"]
        # The answer, or a session command's output.
        self.text: str = data.get("text", "")
        # The answer's value, if a schema was given.
        self.data: Any = data.get("data")
        self.detail: str = data.get("detail", "")
        self.error_kind: str | None = data.get("error_kind")
        self.usage: Mapping[str, float] = data.get("usage", {})
        self.denied: Sequence[Mapping[str, str]] = data.get("denied", [])

    def to_json(self) -> dict[str, Any]:
        """Return what `chi send --wait --format json` prints, or the item's line of `chi map`."""
        return dict(self._data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._data!r})"


class Outcome(_Result):
    """How a wait ended. docs/scripting.md lists the statuses."""

    def __init__(self, data: Mapping[str, Any], warnings: Sequence[str] = ()) -> None:
        super().__init__(data)
        self.session_id: str = data["session_id"]
        # The files that the turn changed, relative to the session's folder.
        self.changed: Sequence[str] = data.get("changed", [])
        # The `command` of the turn's last check, and whether it `passed`.
        self.check: Mapping[str, Any] | None = data.get("check")
        # A one-line summary of `changed` and `check`. It is empty if there is nothing to say.
        self.work: str = data.get("work", "")
        self.model: str | None = data.get("model")
        self.retryable: bool | None = data.get("retryable")
        self.kept_steps: int = data.get("kept_steps", 0)
        self.question: Mapping[str, Any] | None = data.get("question")
        self.warnings: tuple[str, ...] = tuple(warnings)

    @property
    def exit_code(self) -> int:
        """The exit code of `chi send --wait`."""
        return _EXIT_CODES.get(self.status, 1)


class Mapped(_Result):
    """One item's result in a batch."""

    def __init__(self, data: Mapping[str, Any], *, reused: bool = False) -> None:
        super().__init__(data)
        # A file's path, or the text or JSON value itself.
        self.item: Any = data["item"]
        # True if the result was read from an earlier run's output file.
        self.reused = reused


class Sent:
    """A message that is on disk, or a session command that has run. `Client.wait` takes it."""

    def __init__(self, session_id: str, input_id: str | None = None) -> None:
        self.session_id = session_id
        # A command has no input id.
        self.input_id = input_id
        # Without an input id, the wait ends at a turn later than `_since`, or at a question other
        # than `_known_question`.
        self._since: str | None = None
        self._known_question: str | None = None
        # This is set when the outcome is already known, so that there is nothing to wait for.
        self._outcome: Mapping[str, Any] | None = None
        self._is_command = False
        # Warnings to show to the sender.
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        return f"Sent({self.session_id!r}, {self.input_id!r})"
