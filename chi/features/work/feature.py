"""The hooks of checked work, and `/check`. The rest loads only when a turn changes files."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.work import Work
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.engine.hooks import (
    AfterToolCall,
    BeforeChange,
    BeforeRequest,
    BeforeTurn,
    ReviewReply,
    TurnEnding,
    Verdict,
    on,
)
from chi.features.work.log import WorkLog, check_command
from chi.window.file_calls import WRITERS

if TYPE_CHECKING:
    from chi.features.work.attempts import Attempts


class CheckedWork:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        self._log = WorkLog(agent.runtime)
        self._attempts: Attempts | None = None
        self._acted = False
        self._failed_edits = 0
        agent.window.after_compaction.append(self._log.tell_model)

    @on(BeforeTurn)
    async def begin(self, point: BeforeTurn) -> None:
        await self._log.remind_after_resume()

    @on(BeforeChange)
    async def note_change(self, point: BeforeChange) -> None:
        self._acted = True
        if self._attempts:
            self._attempts.acted = True

    @on(AfterToolCall)
    async def note_failed_edit(self, point: AfterToolCall) -> None:
        if point.call.name in WRITERS and point.result.status != "ok":
            self._failed_edits += 1

    @on(BeforeRequest, priority=150)
    async def vary_sampling(self, point: BeforeRequest) -> None:
        if self._attempts and (sampling := self._attempts.sampling):
            point.request = replace(point.request, sampling={**point.request.sampling, **sampling})

    # This runs after an empty reply is retried, and before an answer is checked against a schema.
    @on(ReviewReply, priority=200)
    async def review(self, point: ReviewReply) -> Verdict | None:
        if not self._attempts and self._acted and (check := check_command(self._runtime)):
            from chi.features.work.attempts import Attempts

            record = self._runtime.session.record
            self._attempts = Attempts(self._agent, check, record.attempts, record.escalate)
        return await self._attempts.review() if self._attempts else None

    # This runs after the turn's changes are recorded for /undo.
    @on(TurnEnding, priority=200)
    async def record(self, point: TurnEnding) -> None:
        attempts, acted, failed_edits = self._attempts, self._acted, self._failed_edits
        self._attempts, self._acted, self._failed_edits = None, False, 0
        self._runtime.models.stand_in(None)
        if not (acted or failed_edits):
            return
        from chi.features.undo.turn_files import TurnFiles

        changed = tuple(await TurnFiles(self._runtime).changed())
        work = Work(changed, failed_edits, branch=paths.git_branch(self._runtime.cwd))
        if attempts and (last := attempts.last):
            from chi.features.work.check import own_files

            work = work._replace(
                check={"command": last.command, "passed": last.passed},
                changed_since_check=attempts.acted,
                check_files=own_files(last.command, changed),
                attempts=attempts.number,
                put_back=attempts.put_back,
            )
        point.work = work.to_json()
        self._log.add(work)

    @command("/check [COMMAND|off]", "run the check, or set the command that checks each change")
    async def check(self, arguments: str) -> str:
        from chi.features.work.check import brief, run_check

        if arguments == "off":
            self._runtime.session.keep("check", "")
            return "changes are not checked in this session"
        if not (check := arguments or check_command(self._runtime)):
            raise UsageError("there is no check yet; set one, as in: /check pytest -q")
        result = await run_check(self._runtime, check)
        if result.cannot_run:
            raise ChiError(f"the check could not be run: {brief(result.output)}")
        if arguments:
            self._runtime.session.keep("check", arguments)
        self._log.add(Work(check={"command": check, "passed": result.passed}))
        if not result.passed:
            raise ChiError(f"check failed: {check}\n{brief(result.output)}")
        return f"check passed: {check}"
