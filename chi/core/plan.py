"""The steps that a model has laid out, as the record and the status keep them under `plan`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

# After `/plan`, anything else is a task.
PLAN_WORDS = ("", "on", "off", "show")


class Plan(NamedTuple):
    # The model may only read, until the user lets it start.
    planning: bool = False
    steps: tuple[str, ...] = ()
    # How many of the steps are finished.
    done: int = 0

    @classmethod
    def from_json(cls, data: object) -> Plan:
        """Whatever is no plan reads as an empty one."""
        match data:
            case {"planning": bool(planning), "steps": [*steps], "done": int(done)}:
                return cls(planning, tuple(map(str, steps)), done)
        return cls()

    def to_json(self) -> Mapping[str, Any] | None:
        return None if self == Plan() else {**self._asdict(), "steps": list(self.steps)}

    def checklist(self) -> str:
        return "\n".join(
            f"{number}. {step}" + (" (done)" if number <= self.done else "")
            for number, step in enumerate(self.steps, 1)
        )
