"""Turns whose answer must be JSON that is valid under a schema."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from chi.core.events import Notice
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, BeforeRequest, BeforeTurn, ReviewReply, Verdict, on
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult


class SchemaAnswers:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime
        self._schema: Any = None
        self._tries = 0

    # This runs last, so that the schema is the newest thing that the model reads.
    @on(BeforeTurn, priority=300)
    async def announce(self, point: BeforeTurn) -> None:
        self._schema, self._tries = point.schema, 0
        if point.schema is not None:
            from chi.core.json_schema import schema_instruction

            self._runtime.session.append(turn_note(schema_instruction(point.schema)))

    @on(BeforeRequest, priority=300)
    async def constrain(self, point: BeforeRequest) -> None:
        """Enforce the schema only on a retry, or when there are no tools.

        A local server that enforces a schema lets no tool call through, so the work must come
        first.
        """
        if isinstance(self._schema, dict) and (self._tries or not point.request.tools):
            point.request = replace(point.request, schema=self._schema)

    @on(ReviewReply, priority=300)
    async def review(self, point: ReviewReply) -> Verdict | None:
        if self._schema is None:
            return None
        from chi.core.json_schema import review_answer

        self._tries += 1
        review = review_answer(point.text, self._schema, self._tries)
        if review.correction:
            self._runtime.bus.emit(Notice(f"↻ invalid answer, asking again ({review.problem})"))
            return AskAgain.saying(review.correction)
        if review.problem:
            return TurnResult("failed", reason=review.problem)
        return TurnResult("answered", review.answer, truncated=point.truncated, is_json=True)
