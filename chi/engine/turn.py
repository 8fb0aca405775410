"""The turn loop: ask the model, run its calls, repeat until it answers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

from chi.config.hosts import TINY
from chi.core.events import Notice
from chi.core.files import to_json
from chi.core.messages import MODEL, Message
from chi.engine.agent import Host
from chi.engine.calls import Step
from chi.engine.generation import Generation
from chi.engine.hooks import AfterGeneration, BeforeGeneration
from chi.models import faults
from chi.models.types import ModelInfo, Reply
from chi.sessions.notes import turn_note
from chi.sessions.turns import Ending

_MOST_EMPTY_RETRIES = 3
_SCHEMA_RETRIES = 2
_RETRY_SAMPLING = {"temperature": 0.6}
_NEARLY_FULL = 0.9


class Steering(Protocol):
    """Whatever has arrived for the running turn since its last step."""

    def input_waits(self) -> bool: ...

    def steers_wait(self) -> bool: ...

    def merge(self, *, inputs: bool) -> None:
        """Add it to the history."""


class Turn:
    def __init__(self, host: Host, steering: Steering, limit: int, schema: Any = None) -> None:
        self._host, self._steering, self._limit, self._schema = host, steering, limit, schema
        self._empty_retries = self._schema_retries = 0
        self._sampling: dict[str, float] = {}
        self.generation: Generation | None = None

    async def run(self, *, has_images: bool = False) -> Ending:
        """Raises `ModelError` when the turn fails. What it finished is in the history by then."""
        info = await self._host.model().info()
        self._introduce(info, has_images)
        for step in range(1, self._limit + 1):
            self._steering.merge(inputs=step > 1 and self._schema is None)
            reply = await self._generate(step)
            if reply and reply.calls:
                submitted = await Step(self._host, step, reply.calls).run()
                if not submitted:
                    continue
                reply = Reply(submitted)
                self._store(reply)
            if reply and reply.text.strip():
                ending = None if self._goes_on(step) else self._judge(reply)
            else:
                ending = self._ask_again(reply)
            if ending:
                return ending
        return Ending("limit", limit=self._limit)

    def _goes_on(self, step: int) -> bool:
        """A plugin that steers after an answer wants another step."""
        return step < self._limit and self._steering.steers_wait()

    def _introduce(self, info: ModelInfo, has_images: bool) -> None:
        ref = self._host.model_ref
        if has_images and info.vision is False:
            raise faults.no_vision(ref)
        if not info.tools and ref.name != TINY:  # Choosing that model has said so already.
            self._host.warn(faults.chat_only(ref))
        if self._schema is not None:
            wish = "give your final answer as JSON alone, valid under this JSON Schema"
            self._host.session.append(turn_note(f"{wish}: {to_json(self._schema)}"))

    async def _generate(self, step: int) -> Reply | None:
        host = self._host
        await host.hooks.fire(BeforeGeneration(step))
        self._steering.merge(inputs=False)
        self.generation = Generation(host, step, self._input_waits)
        sampling, self._sampling = self._sampling, {}
        reply = await self.generation.run(await host.model().info(), sampling)
        if reply:
            if reply.calls or reply.text.strip():
                self._store(reply)
            await host.hooks.fire(AfterGeneration(step, reply))
        return reply

    def _input_waits(self) -> bool:
        return self._schema is None and self._steering.input_waits()

    def _store(self, reply: Reply) -> None:
        self._host.session.append(
            Message(
                MODEL,
                reply.text,
                tool_calls=reply.calls,
                thinking=reply.thinking or None,
                chi={"provider_data": reply.provider_data} if reply.provider_data else {},
            )
        )

    def _judge(self, reply: Reply) -> Ending | None:
        """The ending for a reply with text and no calls; None to ask for a better one."""
        ending = Ending("answered", reply.text.strip(), truncated=reply.finish == "length")
        if ending.truncated:
            advice = "raise default.max_tokens, or ask for the rest"
            self._notify(f"the answer was cut at the model's output limit; {advice}", "warning")
        if self._schema is None:
            return ending
        from chi.core.json_schema import conforming

        try:
            return replace(ending, text=conforming(ending.text, self._schema))
        except ValueError as problem:
            if self._schema_retries == _SCHEMA_RETRIES:
                why = f"no answer was valid under the schema in {_SCHEMA_RETRIES + 1} tries"
                return Ending("failed", reason=f"{why}: {problem}")
            self._schema_retries += 1
            self._notify(f"↻ invalid answer, asking again ({problem})")
            advice = f"that answer is not valid: {problem}. Answer again, with the JSON alone."
            self._host.session.append(turn_note(advice, retry_nudge=True))
            return None

    def _ask_again(self, reply: Reply | None) -> Ending | None:
        """After an empty reply or a cut one: None to try again, or the ending."""
        cut_reason = self.generation.cut_reason if self.generation else None
        if cut_reason == "":
            return None
        session, allowed = self._host.session, self._empty_retries_allowed()
        was_too_long = reply is not None and reply.finish == "length"
        if self._empty_retries >= allowed:
            facts = {"retries": self._empty_retries}
            session.append(turn_note("the previous turn gave no answer.", empty_answer=facts))
            why = "the reply was cut at the model's output limit" if was_too_long else ""
            return Ending("no_answer", reason=cut_reason or why)
        self._empty_retries += 1
        self._sampling = _RETRY_SAMPLING
        self._notify(f"↻ empty answer, asking again ({self._empty_retries}/{allowed})")
        what = "was cut at the output limit; be briefer" if was_too_long else "was empty"
        if cut_reason:
            what = f"was stopped: {cut_reason.rstrip('.')}"
        nudge = f"your last reply {what}. Answer now, or call a tool."
        session.append(turn_note(nudge, retry_nudge=True))
        return None

    def _empty_retries_allowed(self) -> int:
        config, status = self._host.config, self._host.status
        window = status.get("context_window")
        if window and status.get("context_used", 0) >= _NEARLY_FULL * window:
            return 0
        if not config.integer("retry.max") and config.source("retry.empty_answer") == "default":
            return 0
        return min(config.integer("retry.empty_answer"), _MOST_EMPTY_RETRIES)

    def _notify(self, text: str, level: str = "info") -> None:
        self._host.emit(Notice(text, level))
