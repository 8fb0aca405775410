"""The model's checklist of steps, which the session record and the status keep under `plan`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Plan(NamedTuple):
    # While this is true, the model may only read. The user ends it by approving the plan.
    planning: bool = False
    steps: tuple[str, ...] = ()
    # How many of the steps are finished.
    done: int = 0

    @classmethod
    def from_json(cls, data: object) -> Plan:
        """Read a stored plan. Anything malformed gives an empty one."""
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
