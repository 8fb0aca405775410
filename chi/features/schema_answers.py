"""Turns whose answer must be JSON that is valid under a schema."""

from __future__ import annotations

from typing import Any

from chi.core.events import Notice
from chi.core.files import to_json
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, BeforeTurn, ReviewReply, Verdict, on
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult

_TRIES = 3


class SchemaAnswers:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime
        self._schema: Any = None
        self._tries = 0

    # Last, so that the schema is the newest thing that the model reads.
    @on(BeforeTurn, priority=300)
    async def announce(self, point: BeforeTurn) -> None:
        self._schema, self._tries = point.schema, 0
        if point.schema is not None:
            wish = "give your final answer as JSON alone, valid under this JSON Schema"
            self._runtime.session.append(turn_note(f"{wish}: {to_json(point.schema)}"))

    @on(ReviewReply, priority=300)
    async def review(self, point: ReviewReply) -> Verdict | None:
        if self._schema is None:
            return None
        from chi.core.json_schema import conforming

        self._tries += 1
        try:
            text = conforming(point.text, self._schema)
        except ValueError as problem:
            if self._tries == _TRIES:
                why = f"no answer was valid under the schema in {_TRIES} tries"
                return TurnResult("failed", reason=f"{why}: {problem}")
            self._runtime.bus.emit(Notice(f"↻ invalid answer, asking again ({problem})"))
            advice = "Answer again, with the JSON alone."
            return AskAgain.saying(f"that answer is not valid: {problem}. {advice}")
        return TurnResult("answered", text, truncated=point.truncated)
