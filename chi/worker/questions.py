"""The one question that a session has open at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace

from chi.config.load import Config
from chi.core.errors import SessionError, UsageError
from chi.core.events import QuestionAsked, QuestionClosed
from chi.core.questions import CONTINUE, STOP, Answer, Question
from chi.core.text import plural
from chi.guardrails.agents import refusal
from chi.sessions import outcomes
from chi.sessions.owned import OwnedSession
from chi.sessions.turns import running_inputs
from chi.worker.clients import Clients


def step_limit_question(limit: int, prompt: str) -> Question:
    return Question(
        f"The turn ran out of iterations ({plural(limit, 'step')}) before it answered. "
        "Continue it?",
        (CONTINUE, STOP),
        kind="continue",
        header="Step limit",
        allow_freeform=True,
        extra={"limit": limit, "context": {"original_prompt": prompt}},
    )


class Questions:
    def __init__(
        self,
        session: OwnedSession,
        config: Callable[[], Config],
        clients: Clients,
        *,
        answerable: bool,
    ) -> None:
        self._session, self._config, self._clients = session, config, clients
        # False under `--non-interactive`, when nobody can answer.
        self.answerable = answerable
        self.open: Question | None = None
        self._answered: Callable[[Answer], None] = lambda _: None
        self._free = asyncio.Event()

    async def ask(self, question: Question) -> Answer:
        while self.open:
            self._free.clear()
            await self._free.wait()
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        session = self._session
        with session.saving():
            session.update(pending_question=question.to_json())
        self.pose(question, lambda given: None if answer.done() else answer.set_result(given))
        self._clients.tell(
            outcomes.of_question(session.id, question), running_inputs(session.record)
        )
        try:
            return await answer
        finally:
            if self.open is question:
                self.close()

    def pose(self, question: Question, answered: Callable[[Answer], None]) -> None:
        """Open a question that has already been saved in the record."""
        self.open, self._answered = question, answered
        self._clients.emit(QuestionAsked(question.to_json()))

    def answer(self, answer: Answer) -> None:
        """Answer the open question, by labels or numbers. If that is refused, it stays open."""
        question = self.open
        if question is None:
            raise SessionError("no question is waiting")
        answer = replace(answer, selected=question.choose(answer.selected))
        if question.kind == "continue":
            self.check_continue(answer)
        elif why := refusal(question, answer, self._config()):
            raise SessionError(why)
        takes_text = question.allow_freeform or question.kind == "approval" or not question.options
        if answer.text and not (answer.selected or takes_text):
            raise UsageError("this question takes one of its options, not text alone")
        answered = self._answered
        self.close(answer)
        answered(answer)

    def close(self, answer: Answer | None = None) -> None:
        if question := self.open:
            self.open = None
            self._free.set()
            with self._session.saving():
                self._session.update(pending_question=None)
            answer = answer or Answer()
            self._clients.emit(QuestionClosed(question.id, answer.selected, answer.text))

    def check_continue(self, answer: Answer) -> None:
        if answer.dismissed:
            raise SessionError(f"the step limit can't be dismissed; answer {CONTINUE} or {STOP}")
        goes_on = STOP not in answer.selected
        if goes_on and answer.by_agent and not self._config().flag("turn.parent_continue"):
            raise SessionError(
                f"turn.parent_continue is off, so only the user can continue; answer {STOP}"
            )
