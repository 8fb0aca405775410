"""Ending a turn: it is saved first, and only then are its clients told."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.events import TurnEnded
from chi.core.ids import new_id
from chi.core.questions import Answer, Question
from chi.engine.agent import Agent
from chi.engine.hooks import TurnSaved
from chi.sessions import outcomes
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult, close_turn, finished_steps, open_turn
from chi.worker.clients import Clients
from chi.worker.intake import Intake
from chi.worker.lifetime import Lifetime
from chi.worker.questions import Questions, step_limit_question


class TurnCloser(NamedTuple):
    agent: Agent
    clients: Clients
    questions: Questions
    lifetime: Lifetime
    step_limit_answered: Callable[[Answer], None]
    before_roll_back: Callable[[], None]
    saved: Callable[[], None]

    def rolls_back(self, intake: Intake, result: TurnResult) -> bool:
        if intake.first is None:
            return result.status == "canceled" and not self.lifetime.leaving
        can_retry = self.questions.answerable and intake.origin != "reminder"
        # If a refused message stayed, every later request would be refused too.
        can_retry |= result.error_kind == "refused"
        if result.status != "failed" or not can_retry:
            return False
        return result.overflow or not finished_steps(self.agent.runtime.session.record)

    def close(
        self, intake: Intake, result: TurnResult, roll_back: bool, seconds: float
    ) -> Mapping[str, Any]:
        """Save the turn and tell its clients. Return the outcome that they were sent."""
        session, questions = self.agent.runtime.session, self.questions
        steps = 0 if roll_back else finished_steps(session.record)
        returned = intake.hand_back() if roll_back else []
        if roll_back:
            self.before_roll_back()
        question: Question | None = None
        if result.limit and questions.answerable and not questions.open:
            question = step_limit_question(result.limit, session.record.last_prompt or "")
        if result.status == "canceled":
            result = replace(result, tasks=_running_tasks(self.agent.runtime.cwd))
        with session.saving():
            receipt = close_turn(session, result, roll_back=roll_back)
            self.agent.window.end_turn(result.status == "answered")
            if still_open := question or questions.open:
                session.update(pending_question=still_open.to_json())
        self.saved()
        self.clients.emit(
            TurnEnded(
                intake.turn_id,
                result.status,
                round(seconds, 3),
                result.text,
                result.reason,
                result.error_kind,
                result.cancel_reason,
                result.stopped_by,
                steps,
                returned,
                session.messages[-1].display if result.text and session.messages else None,
                result.work or {},
            )
        )
        outcome = outcomes.of_receipt(session.sidecar, receipt, result.text)
        if question:
            questions.pose(question, self.step_limit_answered)
            outcome = outcomes.of_question(session.id, question)
        elif self.lifetime.leaving == "stopped" and result.status == "canceled":
            outcome = outcomes.stopped(session.id)
        self.clients.tell(outcome, [one.id for one in intake.inputs])
        return outcome

    async def decline(self, answer: Answer) -> None:
        """Record that a turn was not continued past its step limit."""
        session, turn_id = self.agent.runtime.session, new_id()
        why = f" The reason given: {answer.text}" if answer.text else ""
        with session.saving():
            open_turn(session, turn_id, "client", None, None)
            session.append(turn_note(f"the previous turn was stopped at its step limit.{why}"))
            receipt = close_turn(session, TurnResult("not_continued"), roll_back=False)
        outcome = outcomes.of_receipt(session.sidecar, receipt)
        self.clients.emit(TurnEnded(turn_id, "not_continued", 0))
        self.clients.tell(outcome, ())
        await self.agent.notify(TurnSaved(turn_id, "client", not answer.by_agent, False, outcome))


def _running_tasks(cwd: Path) -> list[str]:
    from chi.workspace.tasks.store import TaskStore

    return [task.id for task in TaskStore(cwd).all() if task.running]
