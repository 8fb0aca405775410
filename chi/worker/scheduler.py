"""What a worker does next: notes, then a command or a turn, one at a time."""

from __future__ import annotations

from asyncio import create_task
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from chi.core.questions import STOP, Answer
from chi.engine.agent import Agent
from chi.engine.commands import CommandResult
from chi.sessions import outcomes
from chi.sessions.inbox import Input
from chi.worker.clients import Clients
from chi.worker.closing import TurnCloser
from chi.worker.command_runner import CommandRunner
from chi.worker.intake import Intake
from chi.worker.job_slot import JobSlot
from chi.worker.lifetime import Lifetime
from chi.worker.mailbox import Mailbox
from chi.worker.questions import Questions
from chi.worker.turns import RunningTurn


class Scheduler:
    def __init__(
        self,
        agent: Agent,
        slot: JobSlot,
        clients: Clients,
        questions: Questions,
        lifetime: Lifetime,
        reload_config: Callable[[], None],
    ) -> None:
        self._agent, self._runtime, self.slot = agent, agent.runtime, slot
        self._clients = clients
        self._questions, self._lifetime, self.reload_config = questions, lifetime, reload_config
        self.commands = CommandRunner(agent, slot, reload_config)
        self.mailbox = Mailbox(agent.runtime, self.advance, self.commands.find)
        self._closer = TurnCloser(
            agent,
            clients,
            questions,
            lifetime,
            self.answer_step_limit,
            self._drop_commands_on_turn,
            slot.turn_saved,
        )
        # The last message's schema, kept in case its turn continues past the step limit.
        self._schema: Any = None
        # An answer at the step limit, which is acted on before any input.
        self._limit_answer: Answer | None = None

    def advance(self) -> None:
        """Start whatever is due. Safe to call at any time."""
        if self._lifetime.leaving or self.slot.is_settling:
            return
        try:
            if self._limit_answer and not self.slot.job:
                self._act_on(self._limit_answer)
            if self.slot.job:
                self.mailbox.inputs()  # Nothing can start, but new input is shown as waiting.
            else:
                self.mailbox.add_notes()
                if message := self._next_input():
                    self._take(message)
            self.mailbox.show_waiting()
        except Exception as error:
            self._lifetime.fail(error)
        self._lifetime.review()

    def _next_input(self) -> Input | None:
        waiting, question = self.mailbox.inputs(), self._questions.open
        if question and question.kind == "continue":
            # At the step limit, only a new message may start a turn. Reminders and reports wait.
            waiting = [one for one in waiting if one.origin in ("client", "delegate")]
        return min(waiting, key=lambda one: one.id != self.commands.follow_up, default=None)

    def _take(self, message: Input) -> None:
        self.reload_config()
        self.commands.show_settings()
        if self.mailbox.is_command(message):
            self.commands.claim(message)
            self.mailbox.remove(message)
            self.slot.hold(create_task(self.commands.run(message)))
            return
        if self._questions.open and self._questions.open.kind == "continue":
            self._questions.close()
        self._schema = message.schema
        self._begin(message, human=message.human)

    def _begin(self, first: Input | None, *, human: bool) -> None:
        intake = Intake(self._runtime, self.mailbox, self.slot.steers, first, self._schema)
        self.slot.turn = turn = RunningTurn(self._agent, intake, self._closer, human=human)
        intake.open()
        self.slot.hold(create_task(turn.run()))

    def answer_step_limit(self, answer: Answer) -> None:
        self._limit_answer = answer
        self.advance()

    def _act_on(self, answer: Answer) -> None:
        self._limit_answer = None
        if STOP in answer.selected:
            self.slot.hold(create_task(self._closer.decline(answer)))
        else:
            if answer.text:
                self.slot.steer(answer.text, "parent_agent" if answer.by_agent else "user")
            self._begin(None, human=not answer.by_agent)

    def _drop_commands_on_turn(self) -> None:
        """The turn is leaving the history, so an `/undo` behind it would hit the one before."""
        why = "not run: the turn that it waited for is not in the history"
        for one in takewhile(self.mailbox.is_command, self.mailbox.inputs()):
            if (found := self.commands.find(one.prompt)) and found[0].needs_last_turn:
                self.mailbox.remove(one)
                self.commands.finish(one, CommandResult(why), failed=True, quiet=False)

    def withdraw(self, is_wanted: Callable[[Input], bool]) -> list[dict[str, Any]]:
        """Take back the waiting inputs that match, so that they never run. Return them as JSON."""
        withdrawn = [one for one in self.mailbox.inputs() if is_wanted(one)]
        result = CommandResult("the command was taken back")
        outcome = outcomes.plain(self._runtime.session.id, "canceled", "the message was taken back")
        for one in withdrawn:
            self.mailbox.remove(one)
            self.commands.finish(one, result, failed=True, quiet=True)
            self._clients.withdraw(outcome, one.id)
        return [one.to_json() for one in withdrawn]
