"""The turn loop: ask the model, run its calls, repeat until it answers."""

from __future__ import annotations

from typing import Protocol

from chi.core.events import Notice
from chi.core.messages import MODEL, Message
from chi.engine.agent import Agent
from chi.engine.calls import CallRunner
from chi.engine.generation import Generation
from chi.engine.hooks import AfterGeneration, AskAgain, BeforeGeneration, ReviewReply
from chi.models.types import Reply
from chi.sessions.turns import TurnResult

_CUT_ANSWER = (
    "the answer was cut at the model's output limit; raise default.max_tokens, or ask for the rest"
)


class Steering(Protocol):
    """The messages and plugin notes that have arrived since the running turn's last step."""

    def input_waits(self) -> bool: ...

    def steers_wait(self) -> bool: ...

    def merge(self, *, inputs: bool) -> None:
        """Add what has arrived to the history."""


class Turn:
    def __init__(self, agent: Agent, steering: Steering, limit: int) -> None:
        self._agent, self._steering, self._limit = agent, steering, limit
        self._session, self._hooks = agent.runtime.session, agent.hooks
        self.generation = Generation(agent, steering.input_waits)

    async def run(self) -> TurnResult:
        """Run the turn.

        If this raises `ModelError`, the finished steps are already in the history.
        """
        for step in range(1, self._limit + 1):
            self._steering.merge(inputs=step > 1)
            reply = await self._generate(step)
            if reply and reply.calls:
                submitted = await CallRunner(self._agent, step, reply.calls).run()
                if not submitted:
                    continue
                self._store(reply := Reply(submitted))
            if not self._is_steered(step, reply) and (result := await self._review(step, reply)):
                return result
        return TurnResult("limit", limit=self._limit)

    async def _generate(self, step: int) -> Reply | None:
        """Get and store the next reply. Returns None if it was cut."""
        await self._hooks.fire(BeforeGeneration(step))
        self._steering.merge(inputs=False)
        if reply := await self.generation.run(step):
            self._store(reply)
            await self._hooks.fire(
                AfterGeneration(step, reply, reply.text, reply.thinking, reply.calls)
            )
        return reply

    def _is_steered(self, step: int, reply: Reply | None) -> bool:
        """Whether a new message cut the reply, or a plugin wants another step after the answer."""
        if reply is None:
            return not self.generation.cut_reason
        return bool(reply.text.strip()) and step < self._limit and self._steering.steers_wait()

    async def _review(self, step: int, reply: Reply | None) -> TurnResult | None:
        """Decide how a step without calls ends the turn. Returns None to ask the model again."""
        text, truncated = (reply.text.strip(), reply.finish == "length") if reply else ("", False)
        if text and truncated:
            self._agent.runtime.bus.emit(Notice(_CUT_ANSWER, "warning"))
        point = ReviewReply(step, text, truncated, self.generation.cut_reason or "")
        verdict = await self._hooks.decide(point)
        if isinstance(verdict, AskAgain):
            self._session.append(verdict.note)
            return None
        return verdict or TurnResult("answered", text, truncated=truncated)

    def _store(self, reply: Reply) -> None:
        if reply.calls or reply.text.strip():
            facts = {"provider_data": reply.provider_data, "truncated": reply.finish == "length"}
            chi = {key: value for key, value in facts.items() if value}
            thinking = reply.thinking or None
            message = Message(MODEL, reply.text, tool_calls=reply.calls, thinking=thinking, chi=chi)
            # The journal is synced later, by a change, the next request or the turn's end.
            self._session.append(message, sync=False)
