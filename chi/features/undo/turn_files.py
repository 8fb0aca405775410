"""The files that the running turn has changed, for features that check or retry its work."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chi.core.errors import ChiError, describe
from chi.features.undo import wording
from chi.features.undo.moving import run_uncancelled
from chi.features.undo.recorder import CHECK, Recorder, with_checkpoints
from chi.guardrails.verdicts import Targets
from chi.runtime import Runtime
from chi.workspace.changes import last_turn_key, log_key
from chi.workspace.checkpoints.calls import PUT_BACK
from chi.workspace.checkpoints.coverage import REPLACEABLE
from chi.workspace.checkpoints.history import NetChange, TurnChanges
from chi.workspace.checkpoints.report import shown_name
from chi.workspace.checkpoints.reverting import Reverted, revert
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import LEFT_OUT, FileChange


class TurnFiles:
    """Use it between calls. Paths are sorted, and relative to the session's folder if in it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._cwd = runtime, runtime.cwd.resolve()

    @property
    def _turn(self) -> str:
        session = self._runtime.session
        return log_key(session.id, last_turn_key(session.messages))

    async def changed(self) -> list[str]:
        """The files that the running or the last turn has left other than it found them.

        It reads only the call log, and no file of the work tree.
        """
        turn = self._turn

        def read(checkpoints: Checkpoints) -> list[str]:
            history = TurnChanges(checkpoints.log, [checkpoints.log.of_turn(turn)])
            work = (one for one in history.changes if any(map(_is_work, history.by_path[one.path])))
            return [shown_name(self._cwd, change.path) for change in work if _is_file(change)]

        try:
            return await with_checkpoints(self._runtime, read)
        except ChiError as error:
            self._runtime.bus.warn(f"the turn's changes can't be listed: {describe(error)}")
            return []

    async def put_back(self) -> list[str]:
        """Take back what the turn has done to files so far, and return those files.

        Other people's changes stay. `/redo attempt` and `chi restore` have what is replaced.
        """
        turn, session_id = self._turn, self._runtime.session.id

        def put_back(checkpoints: Checkpoints) -> Reverted:
            return revert(checkpoints, {turn: checkpoints.log.of_turn(turn)}, PUT_BACK, session_id)

        reverted = await run_uncancelled(self._runtime, put_back)
        unsure = dict.fromkeys(reverted.unsure, "someone else may have changed it")
        if stayed := unsure | reverted.conflicts | reverted.lost | reverted.failed:
            self._runtime.bus.warn(f"not put back: {wording.with_reasons(self._cwd, stayed)}")
        return [shown_name(self._cwd, one.path) for one in reverted.changes if _is_file(one)]

    @asynccontextmanager
    async def covering(self, command: str) -> AsyncIterator[None]:
        """Record a command that chi runs itself as one of the turn's calls."""
        recorder = Recorder(self._runtime)
        try:
            await recorder.begin(CHECK, "", Targets(command=command))
        except ChiError as error:
            await recorder.begin_uncovered(CHECK, "", describe(error))
        try:
            yield
        finally:
            await recorder.finish()


def _is_file(change: FileChange) -> bool:
    versions = filter(None, (change.before, change.after))
    is_replaceable = any(one.kind == LEFT_OUT and one.ref in REPLACEABLE for one in versions)
    return not (change.repository or change.is_folder or is_replaceable)


def _is_work(net: NetChange) -> bool:
    """False for a memory, and for what a check leaves behind, such as a coverage report."""
    return any(call.tool not in (CHECK, "memory_write") for call in net.calls)
