"""One turn under a check, which asks for repairs until they stall and then starts afresh."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from chi.core.events import Notice
from chi.core.messages import MODEL, TOOL_RESPONSE
from chi.core.work import named
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, Verdict
from chi.features.undo.turn_files import TurnFiles
from chi.features.work.check import CheckResult, brief, closing_summary, own_files, run_check
from chi.features.work.check_failed import CheckFailed
from chi.sessions.notes import TURN_NOTE, turn_note
from chi.sessions.turns import TurnResult
from chi.window import marks

# An attempt has stalled after this many failed checks, or this many in a row that were not new.
_MAX_FAILURES, _MAX_REPEATS = 5, 3
_FRESH_TEMPERATURE = 0.8


class Attempts:
    def __init__(self, agent: Agent, command: str, allowed: int | None, escalate: str) -> None:
        """With `allowed` None there is one attempt, whose files stay even if it fails."""
        self._agent, self._runtime = agent, agent.runtime
        self._command, self._allowed, self._escalate = command, allowed, escalate
        self._files = TurnFiles(agent.runtime)
        self.number = 1
        self.last: CheckResult | None = None
        self.put_back = False
        # Whether a call that may change files has run since the last check.
        self.acted = False
        self._failures: list[str] = []

    @property
    def sampling(self) -> dict[str, Any]:
        """The sampling for this attempt. Later ones are warmer, or they would repeat the first."""
        is_escalated = self._escalate and self.number == self._allowed
        return {} if self.number == 1 or is_escalated else {"temperature": _FRESH_TEMPERATURE}

    async def review(self) -> Verdict | None:
        """Run the check if files changed. Returns None if the answer may stand."""
        if self.last and not self.acted:
            return None if self.last.passed else await self._stalled(self.last)
        if not (self.last or await self._files.changed()):
            return None
        async with self._files.covering(self._command):
            self.last = result = await run_check(self._runtime, self._command)
        self.acted = False
        if result.passed:
            return None
        if result.cannot_run:
            why = closing_summary(result.output)
            return TurnResult("failed", reason=f"the check could not be run: {why}")
        self._failures.append(result.fingerprint)
        repeats = self._failures.count(result.fingerprint)
        if len(self._failures) >= _MAX_FAILURES or repeats >= _MAX_REPEATS:
            return await self._stalled(result)
        await self._agent.hooks.fire(CheckFailed(result.command, result.output, afresh=False))
        self._runtime.bus.emit(Notice("↻ the check failed; asking for a repair"))
        return AskAgain.saying(
            f"the check `{result.command}` failed. Mend the cause, not the check.\n"
            + brief(result.output)
        )

    async def _stalled(self, result: CheckResult) -> Verdict:
        gist = closing_summary(result.output)
        if self._allowed is None:
            return TurnResult("failed", reason=f"the check still fails: {gist}")
        tried = await self._files.put_back()
        if touched := own_files(result.command, tried):
            warning = f"attempt {self.number} changed the check's own files: {named(touched)}"
            self._runtime.bus.emit(Notice(warning, "warning"))
        self._abandon_steps()
        if self.number == self._allowed:
            self.put_back = True
            reason = f"no attempt passed the check ({gist}); /redo attempt brings back the last"
            return TurnResult("failed", reason=reason)
        self.number, self._failures = self.number + 1, []
        news = f"↻ files put back; attempt {self.number} of {self._allowed}"
        if self._escalate and self.number == self._allowed:
            self._runtime.models.stand_in(self._escalate)
            news += f", with {self._runtime.models.ref.name}"
        self._runtime.bus.emit(Notice(news))
        await self._agent.hooks.fire(CheckFailed(result.command, result.output, afresh=True))
        note = (
            f"an attempt that changed {named(tried) or 'nothing'} was undone, as the check "
            f"`{result.command}` failed: {gist}. Start again, in another way"
        )
        return AskAgain(turn_note(note, attempt=self.number))

    def _abandon_steps(self) -> None:
        """Leave the attempt out of later requests, or the model would copy its undone edits."""
        session = self._runtime.session
        start = session.record.open_turn["start"] if session.record.open_turn else 0
        steps = {
            index: replace(message, chi={**message.chi, marks.ABANDONED: True})
            for index, message in enumerate(session.messages[start:], start)
            if marks.ABANDONED not in message.chi
            and (
                message.role in (MODEL, TOOL_RESPONSE)
                or (message.kind == TURN_NOTE and "retry_nudge" in message.extra)
            )
        }
        session.replace_all(steps)
